"""The names of the roles, containers and volumes in a job's JobSet. Users refer to them in podTemplate."""

MAIN = "main"
OWN_PREFIX = "slicewright-"  # starts the names of the volumes that Slicewright adds
WORKER = "worker"
HEAD = "pathways-head"
PROXY, MANAGER, SERVER, COLOCATED = "pathways-proxy", "pathways-rm", "pathways-worker", "colocated-python-sidecar"
QUEUED_CHECK = "slicewright-queued-provisioning"
