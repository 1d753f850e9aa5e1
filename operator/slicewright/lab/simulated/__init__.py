"""Decides the status of simulated pods. The stand-ins observe the cluster and write the results."""
