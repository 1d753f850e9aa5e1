"""Creates and deletes jobs, in steps that are each safe to repeat."""

from contextlib import aclosing

from slicewright.api import kinds
from slicewright.api.kinds import CONFIG_MAP
from slicewright.api.reasons import Reason
from slicewright.client import stored_source
from slicewright.client.errors import Forbidden, InvalidJob, JobExists, SlicewrightError
from slicewright.client.job import Job
from slicewright.client.manifest import find_refusal, same_work
from slicewright.client.session import DELETED, LISTED, Session
from slicewright.core.model.snapshot import Snapshot
from slicewright.util.objects import Json
from slicewright.views.nodes import NODES


async def validate(session: Session, manifest: Json) -> None:
    """Raises InvalidJob if the operator would fail the job at once. Nodes may have hardware that the catalog lacks."""
    fault = find_refusal(manifest)
    if fault and fault.reason in (Reason.UNKNOWN_ACCELERATOR, Reason.INVALID_TOPOLOGY):
        from slicewright.core.inventory.inventory import take_inventory

        try:
            nodes = NODES.readable((await session.listing(kinds.NODE))["items"]).values()
        except Forbidden:
            return
        fault = find_refusal(manifest, Snapshot(inventory=take_inventory(nodes, None, joinable=False)))
    if fault:
        raise InvalidJob(fault.message)


async def dry_run(session: Session, manifest: Json, files: Json | None, *, replace: bool) -> bool:
    """Raises the errors that `submit` would raise, but changes nothing. Returns whether the name is free."""
    await validate(session, manifest)
    if files:
        await session.create(CONFIG_MAP, files, dry_run=True)
    free = await session.create(kinds.JOB, manifest, dry_run=True) is not None
    meta = manifest["metadata"]
    if not free and not replace and (found := await session.get(kinds.JOB, meta["namespace"], meta["name"])):
        _require_same_spec(found, manifest)
    return free


def _require_same_spec(found: Json, manifest: Json) -> None:
    if "deletionTimestamp" not in found["metadata"] and not same_work(found["spec"], manifest["spec"]):
        job = Job(found)
        raise JobExists(
            f"A different job {job.name} exists in namespace {job.namespace} ({job.phase}). "
            "Choose another name, or add --replace to delete that one."
        )


async def submit(session: Session, manifest: Json, files: Json | None, *, replace: bool) -> tuple[Job, bool]:
    """Submits the job, and returns it and whether it is new. A submit that takes several writes starts with a dry run.

    `manifest` and `files` come from `stored_source.with_own_code`.
    """
    namespace, name = manifest["metadata"]["namespace"], manifest["metadata"]["name"]
    if not files and not replace:
        await validate(session, manifest)
    elif not await dry_run(session, manifest, files, replace=replace) and replace:
        if files:
            await stored_source.keep(session, files)
        await delete(session, namespace, name, wait=True)
    while True:
        made = await session.create(kinds.JOB, manifest)
        found = made or await session.get(kinds.JOB, namespace, name)
        if found and "deletionTimestamp" in found["metadata"]:
            await _wait_until_gone(session, Job(found))
        elif found:
            if not made:
                _require_same_spec(found, manifest)
            break
    job = Job(found)
    if files:
        await stored_source.give(session, files, job)
    return job, made is not None


async def delete(session: Session, namespace: str, name: str, *, wait: bool) -> bool:
    if not (found := await session.get(kinds.JOB, namespace, name)):
        return False
    job = Job(found)
    # The uid keeps a retried request from deleting a new job of the same name.
    options = {"preconditions": {"uid": job.uid}, "propagationPolicy": "Foreground" if wait else "Background"}
    try:
        await session.call(lambda kube: kube.delete(kinds.JOB, namespace, name, **options))
    except SlicewrightError as error:
        if error.status != 409:
            raise
    if wait:
        await _wait_until_gone(session, job)
    return True


async def _wait_until_gone(session: Session, job: Job) -> None:
    async with aclosing(session.watch(kinds.JOB, job.namespace, fields=f"metadata.name={job.name}")) as events:
        async for event, obj in events:
            if event == DELETED or (event == LISTED and all(Job(each).uid != job.uid for each in obj["items"])):
                return
