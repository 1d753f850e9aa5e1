"""Run TPU and GPU jobs on Kubernetes through Kueue and JobSet."""
