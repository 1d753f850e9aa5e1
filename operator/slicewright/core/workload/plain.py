"""Builds the one role of an ordinary job, in which every host runs the user's container."""

from slicewright.api.names import MAIN, WORKER
from slicewright.core.model.placement import Placement
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.storage import volumes
from slicewright.core.workload import pod
from slicewright.core.workload.fabric import with_links
from slicewright.core.workload.network import network_for
from slicewright.core.workload.rendezvous import with_rendezvous
from slicewright.core.workload.roles import Role
from slicewright.util.merge import overlay
from slicewright.views.job import Job


def roles(job: Job, placement: Placement, jobset: str, snapshot: Snapshot) -> tuple[Role, ...]:
    spec, candidate, wirings = job.spec, placement.candidate, network_for(job, placement, snapshot).wirings
    template = pod.plain_pod(spec, [pod.main_container(spec, pod.chip_requests(candidate))])
    template, prerequisites = with_links(template, job, wirings, candidate.pods)
    if spec.volumes:
        template = overlay(template, volumes.mounted(job, [MAIN]))
    template = overlay(template, spec.pod_template)
    if template.get("spec", {}).get("containers"):  # a podTemplate that leaves none is refused later
        network_env = {name: value for each in wirings for name, value in each.link.env.items()}
        template = with_rendezvous(template, jobset, candidate, network_env)
    worker = Role(
        name=WORKER,
        title="worker",
        hardware=candidate,
        replicas=candidate.slices,
        pods_per_replica=candidate.hosts_per_slice,
        template=template,
        prerequisites=tuple(prerequisites),
    )
    return (worker,)
