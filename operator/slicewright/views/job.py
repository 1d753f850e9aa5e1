"""The view of an AcceleratorJob. Spec and status are kept as JSON, a tenth of their size as objects."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from sys import intern
from typing import NamedTuple

import orjson
from pydantic import ValidationError

from slicewright.api import kinds, labels
from slicewright.api.spec import JobSpec
from slicewright.api.status import JobStatus
from slicewright.api.versions import versions
from slicewright.util.objects import Json, compact, digest, key_of
from slicewright.util.text import excerpt
from slicewright.util.times import seconds
from slicewright.views.watched import WatchedKind

MAX_SPEC_BYTES = 512 * 1024
MAX_DEPTH = 32


@dataclass(frozen=True, slots=True)
class Parsed:
    spec: JobSpec
    work: str
    place: str
    problem: str = ""  # why the spec cannot be read; `spec` is then a blank

    def versions_as_spelled(self) -> tuple[str, str]:
        """Returns the hashes that release 0.1.0 stored for this spec."""
        return (self.work, self.place) if self.problem else versions(self.spec.dump())


@dataclass(frozen=True, kw_only=True, slots=True)
class Job:
    namespace: str
    name: str
    uid: str
    generation: int
    created: float
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    owner: str = ""  # the uid of its controller, such as a schedule
    ended: str = ""  # the annotation that says how its run ended
    deleting: bool
    spec_json: bytes
    status_json: bytes

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def parsed(self) -> Parsed:
        return _parse(self.spec_json)

    @property
    def spec(self) -> JobSpec:
        return self.parsed.spec

    def status(self) -> JobStatus:
        """Returns a copy of the status, which the caller may change."""
        return JobStatus.model_validate_json(self.status_json)

    def progress(self) -> Progress:
        return read_progress(orjson.loads(self.status_json))


class Progress(NamedTuple):
    """Holds the few status fields that loops over thousands of jobs need. They are read without validation."""

    phase: str
    reason: str
    observed_generation: int
    offering: str
    accelerator: str
    chips: int


def read_progress(status: Json) -> Progress:
    resolved = status.get("resolved") or {}
    return Progress(
        phase=status.get("phase", ""),
        reason=status.get("reason", ""),
        observed_generation=status.get("observedGeneration", -1),
        offering=resolved.get("offering", ""),
        accelerator=resolved.get("accelerator", ""),
        chips=math.prod(resolved.get(name, 0) for name in ("slices", "hostsPerSlice", "chipsPerHost")),
    )


class JobSummary(NamedTuple):
    """Holds the fields of a job that commands need when they list every job in the cluster."""

    key: str
    name: str
    created: float
    priority: str
    queued_at: str
    message: str
    progress: Progress


def read_summary(obj: Json) -> JobSummary:
    meta, status = obj["metadata"], obj.get("status") or {}
    return JobSummary(
        key=key_of(obj),
        name=meta["name"],
        created=seconds(meta["creationTimestamp"]),
        priority=obj["spec"].get("priority", ""),
        queued_at=(status.get("attempts") or [{}])[-1].get("queuedAt", ""),
        message=status.get("message", ""),
        progress=read_progress(status),
    )


def _too_deep(value: object, levels_left: int = MAX_DEPTH) -> bool:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return levels_left < 0 or any(_too_deep(child, levels_left - 1) for child in children)


def _encode(spec: object) -> bytes:
    """Returns the spec as JSON. If the spec exceeds a limit, returns a JSON string that names the limit."""
    if _too_deep(spec):
        return orjson.dumps(f"The spec is nested more than {MAX_DEPTH} levels deep.")
    encoded = orjson.dumps(spec, option=orjson.OPT_SORT_KEYS)
    if len(encoded) > MAX_SPEC_BYTES:
        return orjson.dumps(f"The spec has {len(encoded) // 1024} KiB, and the limit is {MAX_SPEC_BYTES // 1024} KiB.")
    return compact(encoded)


@lru_cache(maxsize=64)
def _parse(encoded: bytes) -> Parsed:
    if encoded.startswith(b'"'):
        problem = orjson.loads(encoded)
    else:
        try:
            spec = JobSpec.model_validate_json(encoded)
            return Parsed(spec, *spec.versions())
        except ValidationError as error:
            found = (f"spec.{'.'.join(map(str, each['loc']))}: {each['msg']}." for each in error.errors()[:5])
            problem = excerpt(" ".join(found), 600)
    return Parsed(JobSpec(accelerator="none", image="none"), digest(encoded.decode()), "", problem)


def encode_status(status: Json) -> bytes:
    return compact(orjson.dumps(status, option=orjson.OPT_SORT_KEYS))


def read_job(obj: Json) -> Job:
    meta = obj["metadata"]
    namespace = meta.get("namespace", "default")
    return Job(
        namespace=intern(namespace),
        name=intern(meta["name"]),
        uid=intern(meta.get("uid") or digest([namespace, meta["name"]])),  # a job in a file has none yet
        generation=meta.get("generation", 1),
        created=seconds(meta.get("creationTimestamp")),
        labels=meta.get("labels") or {},
        annotations={
            key: value for key, value in (meta.get("annotations") or {}).items() if key.startswith("provreq.kueue.")
        },
        owner=next((each["uid"] for each in meta.get("ownerReferences") or () if each.get("controller")), ""),
        ended=(meta.get("annotations") or {}).get(labels.ENDED, ""),
        deleting="deletionTimestamp" in meta,
        spec_json=_encode(obj.get("spec") or {}),
        status_json=encode_status(obj.get("status") or {}),
    )


JOBS = WatchedKind(kinds.JOB, read_job)
