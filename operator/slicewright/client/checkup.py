"""Gathers what `doctor` judges."""

import asyncio
import time
from collections.abc import Awaitable

import yaml

from slicewright.api import kinds, labels
from slicewright.api.kinds import CONFIG_MAP, DEPLOYMENT, LEASE
from slicewright.client import survey
from slicewright.client.errors import SlicewrightError
from slicewright.client.session import Session
from slicewright.diagnostics.doctor import Facts, program_of
from slicewright.gke import Google
from slicewright.util.objects import Json
from slicewright.util.text import excerpt

_PROBE = "slicewright-doctor"


async def gather[T](session: Session, namespace: str, google: Google | None) -> Facts:
    seen = await survey.live(session)
    if seen.snapshot.quota.writes and not seen.unread:
        await asyncio.sleep(1)  # an operator that is at work gets a moment to finish
        seen = await survey.live(session)
    unread = dict(seen.unread)

    async def attempt(kind: str, read: Awaitable[T]) -> T | None:
        try:
            return await read
        except SlicewrightError as error:
            unread[kind] = str(error)
            return None

    listing = await attempt(DEPLOYMENT.kind, session.listing(DEPLOYMENT)) or {"items": []}
    deployments = {program: each for each in listing["items"] if (program := program_of(each))}
    lease = config = answer = None
    if operator := deployments.get("Operator"):
        lease = await attempt(LEASE.kind, session.get(LEASE, operator["metadata"]["namespace"], labels.MANAGER))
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
    silent = {"Kueue": errors[0]} if errors[0] else {"JobSet": errors[1]} if errors[1] else {}
    return Facts(
        snapshot=seen.snapshot,
        now=time.time(),
        unread=unread,
        jobs=seen.jobs,
        deployments=deployments,
        lease=lease,
        kueue_config=config,
        silent=silent,
        gke=answer,
    )


async def _configuration(session: Session, kueue: Json) -> Json | None:
    volumes = kueue["spec"]["template"]["spec"].get("volumes", ())
    for name in (volume["configMap"]["name"] for volume in volumes if "configMap" in volume):
        found = await session.get(CONFIG_MAP, kueue["metadata"]["namespace"], name) or {}
        for text in found.get("data", {}).values():
            try:
                config = yaml.safe_load(text)
            except yaml.YAMLError as error:
                raise SlicewrightError(f"the ConfigMap {name} is not YAML.") from error
            if isinstance(config, dict) and config.get("kind") == "Configuration":
                return config
    return None


async def _probe(session: Session, resource: kinds.Resource, body: Json) -> str:
    """A dry run reaches the controller's webhook, and so shows whether it is alive. Returns the error if it is not."""
    try:
        await session.create(resource, body, dry_run=True)
    except SlicewrightError as error:
        _, failed, words = str(error).partition("failed calling webhook")
        return excerpt(failed + words, 240)
    return ""
