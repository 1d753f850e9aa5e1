"""Builds the two roles of a Pathways job: a head on a CPU node, and a worker on each TPU host."""

from collections.abc import Mapping, Sequence

from slicewright import catalog
from slicewright.api import labels
from slicewright.api.names import COLOCATED, HEAD, MAIN, MANAGER, OWN_PREFIX, PROXY, SERVER, WORKER
from slicewright.api.training import Pathways
from slicewright.core.model.images import DEFAULT_IMAGES
from slicewright.core.model.placement import Placement
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.model.supply import Candidate
from slicewright.core.quota import manifests
from slicewright.core.storage import volumes
from slicewright.core.workload import pod
from slicewright.core.workload.jobset import first_host
from slicewright.core.workload.roles import Role
from slicewright.util.merge import overlay
from slicewright.util.objects import Json
from slicewright.util.selectors import term
from slicewright.views.job import Job

_PROXY_PORT, _MANAGER_PORT = 29000, 29001
_ABOUT_TPU_HOSTS = ("nodeSelector", "affinity", "topologySpreadConstraints", "resourceClaims")
_SHARED_TMP = {"name": OWN_PREFIX + "tmp", "mountPath": "/tmp"}


def roles(job: Job, placement: Placement, jobset: str, snapshot: Snapshot) -> tuple[Role, ...]:
    settings, candidate, images = job.spec.pathways, placement.candidate, {**DEFAULT_IMAGES, **snapshot.settings.images}
    assert settings
    slice_restarts = 4 if settings.max_slice_restarts is None else settings.max_slice_restarts
    head = Role(
        name=HEAD,
        title="Pathways head",
        hardware=None,
        template=_head_pod(job, settings, candidate, jobset, images),
        selector_field="pathways.headNodeSelector",
    )
    worker = Role(
        name=WORKER,
        title="Pathways worker",
        hardware=candidate,
        replicas=candidate.slices,
        pods_per_replica=candidate.hosts_per_slice,
        template=_worker_pod(job, settings, candidate, jobset, images),
        pod_restarts=slice_restarts * candidate.hosts_per_slice,  # a Job adds up the restarts of all its pods
        decides_success=settings.headless,
        starts_after=(HEAD,),
    )
    return head, worker


def _head_pod(job: Job, settings: Pathways, candidate: Candidate, jobset: str, images: Mapping[str, str]) -> Json:
    address, spec = first_host(jobset, HEAD), job.spec
    flags = [f"--resource_manager_address={address}:{_MANAGER_PORT}"]
    flags += [f"--num_elastic_slices={settings.elastic_slices}"] if settings.elastic_slices else []
    flags += ["--sidecar_name=external"] if settings.colocated_python_image else []
    proxy = _server(PROXY, settings, images, [_PROXY_PORT], flags, settings.proxy_args) | {
        "env": pod.variables({"PATHWAYS_HEAD": address}),
        "resources": {"requests": {"cpu": "4", "memory": "16G"}, "limits": {"memory": "100G"}},
    }
    instance = f"{catalog.pathways_version(candidate.offering.accelerator)}:{candidate.topology}"
    flags = ["--node_type=resource_manager", f"--instance_count={candidate.slices}", f"--instance_type={instance}"]
    env = {"HOST_ADDRESS": address, "JOBSET_NAME": jobset, "REPLICATED_JOB_NAME": HEAD, "TPU_SKIP_MDS_QUERY": "true"}
    manager = _server(MANAGER, settings, images, [_MANAGER_PORT, 29002], flags, settings.server_args) | {
        "env": pod.variables(env),
        "resources": {"requests": {"cpu": "2", "memory": "8G"}, "limits": {"memory": "32G"}},
    }
    if settings.headless:
        template = _with_volumes(job, pod.plain_pod(spec, [proxy, manager]), [PROXY])
    else:
        main = pod.main_container(spec, {})
        client = {
            "PATHWAYS_HEAD": address,
            "JAX_PLATFORMS": "proxy",
            "JAX_BACKEND_TARGET": f"grpc://{address}:{_PROXY_PORT}",
            "XCLOUD_ENVIRONMENT": "GCP",
        }
        main["env"] = pod.variables(client, but={each.name for each in spec.env}) + main.get("env", [])
        template = _with_volumes(job, pod.plain_pod(spec, [main]), [MAIN])
        template["spec"]["initContainers"] = [each | pod.SIDECAR for each in (manager, proxy)]
    template = overlay(template, _patch_for(spec.pod_template, template, worker=False))
    no_accelerator = [term(key, "DoesNotExist") for key in (labels.TPU_ACCELERATOR, labels.GPU_ACCELERATOR)]
    place = {
        "nodeSelector": settings.head_node_selector or None,
        "affinity": pod.node_affinity([{"matchExpressions": no_accelerator + candidate.request.zone_terms}]),
        "tolerations": [*template["spec"].get("tolerations", ()), manifests.offering_taint(manifests.HELPERS)],
    }
    placed: Json = overlay(template, {"spec": place})
    return placed


def _worker_pod(job: Job, settings: Pathways, candidate: Candidate, jobset: str, images: Mapping[str, str]) -> Json:
    address, chips = first_host(jobset, HEAD), pod.chip_requests(candidate)
    flags = [f"--resource_manager_address={address}:{_MANAGER_PORT}"]
    env = {
        "PATHWAYS_HEAD": address,
        "JOBSET_NAME": jobset,
        "REPLICATED_JOB_NAME": WORKER,
        "XCLOUD_ENVIRONMENT": "GCP",
        "MEGASCALE_COORDINATOR_ADDRESS": address,
        "MEGASCALE_NUM_SLICES": str(candidate.slices),
        "MEGASCALE_SLICE_ID": pod.from_pod(labels.JOB_INDEX),
        "MEGASCALE_GRPC_ENABLE_XOR_TRACER": "false",
    }
    containers: list[Json] = [
        _server(SERVER, settings, images, [29005, 29006, 8471, 8080], flags, settings.worker_args)
        | {"env": pod.variables(env), "resources": {"requests": chips, "limits": chips}}
    ]
    if settings.colocated_python_image:
        sidecar: Json = {
            "name": COLOCATED,
            "image": settings.colocated_python_image,
            "ports": [{"containerPort": 50051}],
        }
        containers.append(sidecar | {"env": pod.variables({"GRPC_SERVER_ADDRESS": "0.0.0.0:50051"})} | pod.SIDECAR)
    template = pod.plain_pod(job.spec, [each | {"volumeMounts": [pod.SHM_MOUNT, _SHARED_TMP]} for each in containers])
    template["spec"]["volumes"].append({"name": _SHARED_TMP["name"], "emptyDir": {}})
    template = _with_volumes(job, template, [each["name"] for each in containers])
    server, *sidecars = template["spec"]["containers"]
    template["spec"] |= {"containers": [server]} | ({"initContainers": sidecars} if sidecars else {})
    patched: Json = overlay(template, _patch_for(job.spec.pod_template, template, worker=True))
    patched["spec"]["restartPolicy"] = "OnFailure"
    return patched


def _server(
    name: str, settings: Pathways, images: Mapping[str, str], ports: list[int], flags: list[str], theirs: list[str]
) -> Json:
    proxy = settings.proxy_image or images["pathways-proxy"]
    ours = [f"--server_port={ports[0]}", f"--gcs_scratch_location={settings.scratch_location}", *flags]
    replaced = {flag.partition("=")[0] for flag in theirs}
    return {
        "name": name,
        "image": proxy if name == PROXY else settings.server_image or images["pathways-server"],
        "args": [flag for flag in ours if flag.partition("=")[0] not in replaced] + theirs,
        "ports": [{"containerPort": port} for port in ports],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def _with_volumes(job: Job, template: Json, containers: Sequence[str]) -> Json:
    return overlay(template, volumes.mounted(job, containers)) if job.spec.volumes else template


def _patch_for(theirs: Json, ours: Json, *, worker: bool) -> Json:
    """Returns the part of podTemplate that applies to this pod. Our containers are matched by name in either list."""
    spec = {key: value for key, value in (theirs.get("spec") or {}).items() if worker or key not in _ABOUT_TPU_HOSTS}
    lists = ("initContainers", "containers")
    list_of = {each["name"]: field for field in lists for each in ours["spec"].get(field, ())}
    given = [(field, each) for field in lists for each in spec.pop(field, None) or ()]
    for field, container in given:
        if (container.get("name") in (SERVER, COLOCATED)) == worker:
            spec.setdefault(list_of.get(container.get("name"), field), []).append(container)
    metadata = theirs.get("metadata") or {}
    if not worker and metadata.get("annotations"):
        kept = {key: value for key, value in metadata["annotations"].items() if not key.startswith(pod.PODSET_PREFIX)}
        metadata = metadata | {"annotations": kept}
    return {"metadata": metadata, "spec": spec}
