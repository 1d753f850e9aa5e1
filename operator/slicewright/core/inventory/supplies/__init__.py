"""The four kinds of supply: fixed pools, cubes, autoscaled pools, and pools that GKE provisions on demand."""
