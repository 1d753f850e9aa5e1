"""Observe, decide, apply, write status."""
