"""Says which pods to try on the API server before a job may take hardware, and what a refusal means."""

from collections.abc import Iterator

import orjson

from slicewright.api import kinds, labels
from slicewright.api.reasons import Refusal, invalid
from slicewright.core.job.why_starting import not_created
from slicewright.util.objects import Json

_OWN_TO_EACH_JOB = ("env", "command", "args")


def sample_pods(jobset: Json) -> Iterator[Json]:
    """Yields a pod of each role. Each has an owner, since some policies refuse pods without one."""
    meta = jobset["metadata"]
    owners = [each | {"blockOwnerDeletion": False} for each in meta["ownerReferences"]]
    for role in jobset["spec"]["replicatedJobs"]:
        template = role["template"]["spec"]["template"]
        pod = kinds.POD.new(f"{meta['name']}-{role['name']}-0-0-trial", meta["namespace"], ownerReferences=owners)
        yield pod | {"metadata": template["metadata"] | pod["metadata"], "spec": template["spec"]}


def shape_of(pod: Json) -> int:
    """Returns a hash that the pods of a sweep share, so that one dry run serves them all."""
    meta, spec = pod["metadata"], pod["spec"]
    marks = {key: value for key, value in meta["labels"].items() if key not in (labels.JOB, labels.JOB_UID)}
    containers = {
        field: [{key: value for key, value in each.items() if key not in _OWN_TO_EACH_JOB} for each in spec[field]]
        for field in ("containers", "initContainers")
        if field in spec
    }
    return hash(orjson.dumps([meta["namespace"], marks, meta.get("annotations"), spec | containers]))


def pod_refusal(status: int, answer: str) -> Refusal | None:
    """Returns None if the answer is about the dry run itself, and so says nothing about the job's pods."""
    if "does not support dry run" in answer or 'cannot create resource "pods"' in answer or status in (404, 409):
        return None
    if status == 422 and (words := answer.partition(" is invalid: ")[2]):
        return invalid(f"The API server refuses the job's pods: {words}", "Correct the job and apply it again.")
    return None if "cannot be handled as a Pod" in answer else not_created(answer)
