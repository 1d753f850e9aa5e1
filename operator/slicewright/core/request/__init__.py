"""Validates a job's spec, and turns it into hardware requests."""
