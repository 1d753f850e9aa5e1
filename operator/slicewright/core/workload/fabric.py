"""Configures a pod for any of the fast GPU networks in the catalog."""

import json
from dataclasses import dataclass

from slicewright.api.kinds import CLAIM_TEMPLATE, COMPUTE_DOMAIN
from slicewright.api.names import MAIN, OWN_PREFIX
from slicewright.catalog.fabrics import LIBRARIES, RDMA_DEVICES, Link, Mount
from slicewright.core.model.write import Write
from slicewright.core.workload.jobset import child_labels, jobset_stem, owned_by
from slicewright.core.workload.pod import SIDECAR, variables
from slicewright.util.merge import overlay
from slicewright.util.objects import Json
from slicewright.views.job import Job


@dataclass(frozen=True, kw_only=True)
class Wiring:
    """A fast network link, with the Networks and the sidecar image that this cluster provides for it."""

    link: Link
    networks: tuple[str, ...] = ()  # empty if the link's NICs are claimed as DRA devices
    image: str = ""  # the image of the link's sidecar


def with_links(template: Json, job: Job, wirings: tuple[Wiring, ...], hosts: int) -> tuple[Json, list[Write]]:
    """Returns the pod configured for these links, and the objects that it refers to, which the job owns."""
    for wiring in wirings:
        template = overlay(template, _patch(wiring))
    writes = {each.link.name.lower(): _devices(job, each.link, hosts) for each in wirings if not each.networks}
    if writes:
        claims = [{"name": name, "resourceClaimTemplateName": write.name} for name, write in writes.items()]
        main = {"name": MAIN, "resources": {"claims": [{"name": name} for name in writes]}}
        template = overlay(template, {"spec": {"resourceClaims": claims, "containers": [main]}})
    return template, list(writes.values())


def _patch(wiring: Wiring) -> Json:
    link, sidecar = wiring.link, wiring.link.sidecar
    annotations: dict[str, str] = {}
    main: Json = {"name": MAIN}
    spec: Json = {"containers": [main]}
    if link.mounts:
        main["volumeMounts"] = _mounts(link.mounts)
        spec["volumes"] = [_volume(each) for each in dict.fromkeys(link.mounts + (sidecar.mounts if sidecar else ()))]
    if link.capabilities:
        main["securityContext"] = {"capabilities": {"add": list(link.capabilities)}}
    if wiring.networks:
        nics = [(0, "default"), *enumerate(wiring.networks, link.first_nic)]
        interfaces = [{"interfaceName": f"eth{index}", "network": network} for index, network in nics]
        annotations["networking.gke.io/default-interface"] = "eth0"
        annotations["networking.gke.io/interfaces"] = json.dumps(interfaces, separators=(",", ":"))
    if sidecar:
        annotations[f"devices.gke.io/container.{sidecar.name}"] = "".join(f"- path: {p}\n" for p in sidecar.devices)
        spec["initContainers"] = [
            {
                "name": sidecar.name,
                "image": wiring.image,
                **SIDECAR,
                "command": list(sidecar.command),
                "env": variables({"LD_LIBRARY_PATH": LIBRARIES}),
                "securityContext": {"capabilities": {"add": list(sidecar.capabilities)}},
                "volumeMounts": _mounts(sidecar.mounts),
            }
        ]
    return {"metadata": {"annotations": annotations}, "spec": spec}


def _mounts(mounts: tuple[Mount, ...]) -> list[Json]:
    return [{"name": OWN_PREFIX + each.name, "mountPath": each.path} for each in mounts]


def _volume(mount: Mount) -> Json:
    source: Json = {"hostPath": {"path": mount.host_path}} if mount.host_path else {"emptyDir": {}}
    return {"name": OWN_PREFIX + mount.name} | source


def _devices(job: Job, link: Link, hosts: int) -> Write:
    """Creates the link's ResourceClaimTemplate, or a ComputeDomain from which NVIDIA's driver creates one."""
    name = f"{jobset_stem(job)}-{link.name.lower()}-{hosts if link.domain else link.nics}"  # both kinds are immutable
    spec: Json
    if link.domain:
        resource, spec = COMPUTE_DOMAIN, {"numNodes": hosts, "channel": {"resourceClaimTemplate": {"name": name}}}
    else:
        exactly = {"deviceClassName": RDMA_DEVICES, "allocationMode": "ExactCount", "count": link.nics}
        resource, spec = CLAIM_TEMPLATE, {"spec": {"devices": {"requests": [{"name": "nics", "exactly": exactly}]}}}
    head = resource.new(name, job.namespace, labels=child_labels(job), ownerReferences=owned_by(job))
    return Write.create(resource, head | {"spec": spec})
