"""What the simulated kubelet decides. The stand-ins observe the cluster and write the results."""
