"""What is known of the cluster, kept current from its events."""
