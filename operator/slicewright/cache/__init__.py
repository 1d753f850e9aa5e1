"""What is known about one cluster: a store for each kind, indexes over them, and snapshots for decisions."""
