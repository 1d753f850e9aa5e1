"""Kinds that the client touches and the operator does not watch."""

from slicewright.model.kinds import Resource

CONFIG_MAP = Resource("v1", "ConfigMap", "configmaps")
DEPLOYMENT = Resource("apps/v1", "Deployment", "deployments")
LEASE = Resource("coordination.k8s.io/v1", "Lease", "leases")
