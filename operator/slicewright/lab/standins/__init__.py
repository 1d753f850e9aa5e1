"""Stand-ins for what a lab cannot run: the kubelets and GKE's own controllers. They share one asyncio process."""

READY = "Stand-ins are ready"
