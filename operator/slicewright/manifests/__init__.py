"""Resolved plans in, Kubernetes objects out."""
