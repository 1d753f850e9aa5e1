"""Finds the offerings and queues through which one hardware request can run."""
