"""Plans the ResourceFlavors, ClusterQueues and quota that match the inventory."""
