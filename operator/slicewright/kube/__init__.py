"""Talks to the Kubernetes API server: requests, watches and leader election."""
