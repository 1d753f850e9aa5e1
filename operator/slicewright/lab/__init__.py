"""The lab: a real control plane on loopback, with simulated nodes and a simulated GKE."""
