"""Stores shipped code in the cluster. Each job owns a ConfigMap of its code, so a job made from another gets a copy."""

import asyncio
import re
from dataclasses import replace

from slicewright.api import kinds, labels
from slicewright.api.kinds import CONFIG_MAP
from slicewright.api.schema import DNS_LABEL
from slicewright.api.source import HOME, VOLUME, Shipped, shipped
from slicewright.client.errors import Forbidden, InvalidJob, SlicewrightError
from slicewright.client.job import Job
from slicewright.client.session import Session
from slicewright.util.merge import overlay
from slicewright.util.objects import Json

_COPIED_FROM = f"{labels.GROUP}/copied-from"
# This marks a ConfigMap whose job is being replaced. Any other ConfigMap without an owner is a user's, and is left so.
_AWAITS_JOB = f"{labels.GROUP}/awaits-job"


def config_map(code: Shipped, content: Json) -> Json:
    head = CONFIG_MAP.new(code.config_map, code.namespace, labels={labels.JOB: code.job})
    return head | {"immutable": True} | content


async def with_own_code(session: Session, manifest: Json, files: Json | None) -> tuple[Json, Json | None]:
    """Returns the job and its ConfigMap: `files`, or else a copy of the code that the spec names. It writes nothing."""
    meta, template = manifest["metadata"], manifest["spec"].get("podTemplate") or {}
    if not (code := shipped(template)):
        return manifest, files
    own = replace(code, job=meta["name"], namespace=meta["namespace"])
    if not files:
        files = config_map(own, await _content(session, code, own))
        files["metadata"]["annotations"] = {_COPIED_FROM: code.config_map}
    patch = {
        "metadata": {"annotations": {HOME: own.namespace}},
        "spec": {"volumes": [{"name": VOLUME, "configMap": {"name": own.config_map}}]},
    }
    return manifest | {"spec": manifest["spec"] | {"podTemplate": overlay(template, patch)}}, files


async def _content(session: Session, code: Shipped, own: Shipped) -> Json:
    """Returns the data of any copy of the code. All copies are equal, since the name holds a hash of the content."""
    home = code.namespace if re.fullmatch(DNS_LABEL, code.namespace) else session.kube.namespace
    refused = None
    for place in dict.fromkeys((own, replace(code, namespace=own.namespace), replace(code, namespace=home))):
        try:
            if found := await session.get(CONFIG_MAP, place.namespace, place.config_map):
                return {part: found[part] for part in ("data", "binaryData") if part in found}
        except Forbidden as error:
            # The context's namespace is only a guess, and the user need have no rights there.
            if place.namespace in (own.namespace, code.namespace):
                refused = error
    remedy = "To ship the folder again, add --source DIR (in Python, source=)."
    if refused:
        raise Forbidden(f"Cannot copy the code of job {code.job}: {refused} {remedy}", refused.status)
    raise InvalidJob(
        f"{own.job} uses the code that was shipped with job {code.job}, and its ConfigMap {code.config_map} no longer "
        f"exists in namespace {code.namespace or own.namespace}. Nothing was changed. {remedy}"
    )


async def keep(session: Session, files: Json) -> None:
    """Detaches copied code from the job that is about to be replaced, so that an interruption cannot lose it."""
    meta = files["metadata"]
    if _COPIED_FROM not in meta.get("annotations", {}):
        return
    found = await session.get(CONFIG_MAP, meta["namespace"], meta["name"])
    if found and found["metadata"].get("ownerReferences"):
        await _patch(session, found, {"ownerReferences": None, "annotations": {_AWAITS_JOB: "true"}})


async def give(session: Session, files: Json, job: Job) -> None:
    """Creates the ConfigMap after the job, with the job as its owner, so that an interruption leaves no orphan."""
    owners = [{"apiVersion": kinds.JOB.api_version, "kind": kinds.JOB.kind, "name": job.name, "uid": job.uid}]
    code = shipped(job.raw["spec"].get("podTemplate") or {})
    name = code.config_map if code else files["metadata"]["name"]
    # A job that kubectl made may mount another job's ConfigMap, which is only made anew if it is gone.
    shared = name != files["metadata"]["name"]
    body = files | {"metadata": files["metadata"] | {"name": name, "ownerReferences": owners}}
    while not await session.create(CONFIG_MAP, body) and not shared:
        if not (found := await session.get(CONFIG_MAP, job.namespace, name)):
            continue
        if _AWAITS_JOB in (found["metadata"].get("annotations") or {}):
            await _patch(session, found, {"ownerReferences": owners, "annotations": {_AWAITS_JOB: None}})
        elif all(each["uid"] == job.uid for each in found["metadata"].get("ownerReferences", ())):
            return
        else:
            # It belongs to an earlier job of this name, and the garbage collector could take it at any moment.
            await session.call(lambda kube: kube.delete(CONFIG_MAP, job.namespace, name), CONFIG_MAP)
            await asyncio.sleep(0.1)


async def _patch(session: Session, found: Json, metadata: Json) -> None:
    namespace, name = found["metadata"]["namespace"], found["metadata"]["name"]
    try:
        await session.call(lambda kube: kube.patch(CONFIG_MAP, namespace, name, {"metadata": metadata}), CONFIG_MAP)
    except SlicewrightError as error:
        if error.status != 404:
            raise
