"""Decides when a schedule creates a job, and which old jobs it deletes."""
