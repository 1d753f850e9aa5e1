"""Collects the facts about a cluster that `slicewright doctor` examines."""

import asyncio
import time
from collections.abc import Awaitable

from slicewright.api import kinds, labels
from slicewright.api.kinds import CONFIG_MAP, DEPLOYMENT, LEASE
from slicewright.client import survey
from slicewright.client.errors import SlicewrightError
from slicewright.client.session import Session
from slicewright.diagnostics.doctor import Facts
from slicewright.gke import Google
from slicewright.util.objects import Json
from slicewright.util.text import excerpt
from slicewright.views.deployments import Deployment, KueueConfig, read_deployment, read_kueue_config, read_lease
from slicewright.views.watched import DamagedObject

_PROBE = "slicewright-doctor"


async def gather(session: Session, namespace: str, google: Google | None) -> Facts:
    seen = await survey.live(session)
    if seen.snapshot.quota.writes and not seen.unread:
        await asyncio.sleep(1)  # gives an operator that is still writing a moment to finish
        seen = await survey.live(session)
    unread = dict(seen.unread)

    async def attempt[T](kind: str, read: Awaitable[T]) -> T | None:
        try:
            return await read
        except SlicewrightError as error:
            unread[kind] = str(error)
            return None

    listing = await attempt(DEPLOYMENT.kind, session.listing(DEPLOYMENT)) or {"items": []}
    deployments = {each.program: each for each in map(read_deployment, listing["items"]) if each}
    lease = config = answer = None
    if operator := deployments.get("Operator"):
        lease = read_lease(await attempt(LEASE.kind, session.get(LEASE, operator.namespace, labels.MANAGER)))
    if kueue := deployments.get("Kueue"):
        config = await attempt(CONFIG_MAP.kind, _configuration(session, kueue))
    if google:
        try:
            answer = await google.read_cluster()
        finally:
            await google.close()
    errors = await asyncio.gather(
        _probe(session, kinds.FLAVOR, kinds.FLAVOR.new(_PROBE)),
        _probe(session, kinds.JOBSET, kinds.JOBSET.new(_PROBE, namespace) | {"spec": {}}),
    )
    # A JobSet passes through Kueue's webhook too, so it says nothing of JobSet while Kueue is down.
    webhook_errors = {"Kueue": errors[0]} if errors[0] else {"JobSet": errors[1]} if errors[1] else {}
    return Facts(
        snapshot=seen.snapshot,
        now=time.time(),
        unread=unread,
        jobs=seen.jobs,
        deployments=deployments,
        lease=lease,
        kueue_config=config,
        webhook_errors=webhook_errors,
        gke=answer,
    )


async def _configuration(session: Session, kueue: Deployment) -> KueueConfig | None:
    for name in kueue.config_maps:
        try:
            if config := read_kueue_config(await session.get(CONFIG_MAP, kueue.namespace, name) or {}):
                return config
        except DamagedObject as error:
            raise SlicewrightError(f"{error}.") from error
    return None


async def _probe(session: Session, resource: kinds.Resource, body: Json) -> str:
    """Calls the controller's webhook through a dry-run create. Returns the error if the webhook does not answer."""
    try:
        await session.create(resource, body, dry_run=True)
    except SlicewrightError as error:
        _, failed, words = str(error).partition("failed calling webhook")
        return excerpt(failed + words, 240)
    return ""
