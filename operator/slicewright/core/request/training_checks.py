"""Checks a job's `volumes` and `pathways` fields."""

import re
from collections import Counter
from collections.abc import Iterator

from slicewright import catalog
from slicewright.api.hardware import Kind
from slicewright.api.names import COLOCATED, MAIN, OWN_PREFIX
from slicewright.api.reasons import Reason, Refusal, invalid
from slicewright.api.spec import JobSpec
from slicewright.api.training import Hyperdisk, Pathways, Volume
from slicewright.catalog import hyperdisk
from slicewright.catalog.hyperdisk import gibibytes
from slicewright.core.model.request import HardwareRequest
from slicewright.util.text import count, excerpt, listed

_BUCKET = re.compile(r"gs://[a-z0-9][a-z0-9._-]{1,220}[a-z0-9](/[^\x00-\x1f]*)?")


def check_training(spec: JobSpec, requests: tuple[HardwareRequest, ...]) -> Iterator[Refusal]:
    if spec.volumes:
        yield from _volumes(spec, requests)
    if spec.pathways:
        yield from _pathways(spec, spec.pathways, requests)


def _refuse(problem: str, remedy: str) -> Refusal:
    return Refusal(Reason.INVALID_VOLUME, problem, remedy, final=True)


def cannot_attach(hardware: str) -> Refusal:
    return _refuse(
        f"{hardware} machines cannot attach Hyperdisk Balanced.",
        "Use a bucket, or claimName with Filestore, Hyperdisk ML or a Persistent Disk; v6e, tpu7x, A3 and later can.",
    )


def _volumes(spec: JobSpec, requests: tuple[HardwareRequest, ...]) -> Iterator[Refusal]:
    names, paths = [each.name for each in spec.volumes], [each.mount_path for each in spec.volumes]
    for field, values in (("name", names), ("mountPath", paths)):
        for value, times in Counter(values).items():
            if times > 1:
                yield _refuse(f"{times} volumes have the {field} {excerpt(value, 80)}.", "Give each its own.")
    for volume in spec.volumes:
        yield from _volume(volume)
    if any(each.hyperdisk_balanced for each in spec.volumes):
        yield from map(cannot_attach, dict.fromkeys(request.text for request in requests if not _attaches(request)))


def _attaches(request: HardwareRequest) -> bool:
    """Returns whether the hardware can attach Hyperdisk Balanced. Hardware that the catalog lacks is assumed to."""
    machine = catalog.machine(request.named.machine_type)
    machines = (
        [machine] if machine else catalog.machines(request.named.accelerator) if request.named.accelerator else ()
    )
    return not machines or any(each.hyperdisk_balanced for each in machines)


def _volume(volume: Volume) -> Iterator[Refusal]:
    name, path, disk = volume.name, volume.mount_path, volume.hyperdisk_balanced
    if sum(map(bool, (disk, volume.bucket, volume.claim_name))) != 1:
        yield _refuse(f"Volume {name} must have one source.", "Set one of hyperdiskBalanced, bucket and claimName.")
    if name.startswith(OWN_PREFIX):
        yield _refuse(f"Volume names that start with {OWN_PREFIX} are taken.", f"Rename {name}.")
    if not path.startswith("/") or path == "/":
        yield _refuse(f"Volume {name} cannot be mounted at {excerpt(path, 80)!r}.", "Give a full path, such as /data.")
    if volume.bucket and not _BUCKET.fullmatch(volume.bucket):
        problem = f"Volume {name}: {excerpt(volume.bucket.removeprefix('gs://'), 80)!r} is no Cloud Storage bucket."
        yield _refuse(problem, "Write it as gs://name or gs://name/prefix, with the name in lower case.")
    elif volume.bucket and "," in volume.bucket:
        yield _refuse(f"Volume {name}: GCS FUSE cannot mount a prefix with a comma.", "Mount the folder above it.")
    if disk and volume.read_only and not disk.retain:
        yield _refuse(f"Volume {name} would be an empty disk that nothing can write to.", "Remove readOnly.")
    if disk:
        yield from _disk_faults(name, disk)


def _disk_faults(name: str, disk: Hyperdisk) -> Iterator[Refusal]:
    def span(allowed: range) -> str:
        return f"{allowed[0]} to {allowed[-1]}" if len(allowed) > 1 else f"exactly {allowed[0]}"

    try:
        gib = gibibytes(disk)
    except ValueError:
        gib = 0
    if gib not in hyperdisk.SIZES:
        problem = f"Volume {name}: a Hyperdisk Balanced disk cannot have the size {excerpt(disk.size, 40)}."
        yield _refuse(problem, "Give 4Gi to 64Ti, with the unit.")
        return
    iops = disk.iops or hyperdisk.default_iops(gib)
    if iops not in (allowed := hyperdisk.iops_range(gib)):
        problem = f"Volume {name}: a disk of {gib}Gi takes {span(allowed)} IOPS, not {iops}."
        larger = f", or size to at least {-(-iops // 500)}Gi" if iops > max(allowed[-1], 2999) else ""
        yield _refuse(problem, f"Set iops within that{larger}.")
    elif disk.throughput_mi_bps and disk.throughput_mi_bps not in (allowed := hyperdisk.throughput_range(iops)):
        problem = f"Volume {name}: a disk with {iops} IOPS takes {span(allowed)} MiB/s, not {disk.throughput_mi_bps}."
        yield _refuse(problem, "Set throughputMiBps within that, or change iops.")


def _pathways(spec: JobSpec, settings: Pathways, requests: tuple[HardwareRequest, ...]) -> Iterator[Refusal]:
    for request in requests:
        if request.named.kind != Kind.TPU or not catalog.pathways_version(request.named.accelerator):
            yield invalid(
                f"Pathways does not run on {request.text}.", "Use v4, v5e, v5p, v6e or tpu7x, or remove pathways."
            )
        elif settings.elastic_slices > request.count:
            problem = (
                f"pathways.elasticSlices is {settings.elastic_slices}, and the job has {count(request.count, 'slice')}."
            )
            yield invalid(problem, "Lower it, or raise slices.")
    if not settings.scratch_location:
        yield invalid(
            "pathways.scratchLocation is required.",
            "Set it to a Cloud Storage folder that the job's ServiceAccount can write to, such as "
            "gs://my-bucket/pathways (with slicewright submit: --pathways-scratch).",
        )
    elif not _BUCKET.fullmatch(settings.scratch_location):
        yield invalid("pathways.scratchLocation is no Cloud Storage folder.", "Write it as gs://name/prefix.")
    if any(each.hyperdisk_balanced for each in spec.volumes):
        problem = "hyperdiskBalanced does not work with pathways, where your program does not run on the TPU hosts."
        yield _refuse(problem, "Use a bucket or claimName.")
    theirs = spec.pod_template.get("spec") or {}
    containers = [each for field in ("containers", "initContainers") for each in theirs.get(field) or ()]
    named = {each.get("name") for each in containers}
    if any("$patch" in each for each in (theirs, *containers)):
        yield invalid("podTemplate cannot remove or replace a pod or container of a Pathways job.", "Remove $patch.")
    if COLOCATED in named and not settings.colocated_python_image:
        yield invalid(f"podTemplate changes {COLOCATED}, which the job lacks.", "Set colocatedPythonImage.")
    if settings.headless:
        given = [name for name in ("command", "args", "env", "envFrom", "resources") if spec.dump().get(name)]
        if given := given + ["the container main in podTemplate"] * (MAIN in named):
            problem = f"A headless Pathways job runs no container of yours, so it cannot use {listed(given)}."
            yield invalid(problem, "Remove that, or pathways.headless.")
