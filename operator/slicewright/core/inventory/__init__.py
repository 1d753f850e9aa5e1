"""Turns nodes and GKE's node pools into offerings, each with its supply."""
