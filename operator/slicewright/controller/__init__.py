"""The operator's process. It watches the cluster, runs the decisions of `core`, and writes the results."""
