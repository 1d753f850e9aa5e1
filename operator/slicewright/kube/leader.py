"""Elects a leader among the operator's replicas, with a Lease.

The library's elector makes each single try. The deadline on a try, the refusal to write on an old renewal,
and the release are ours.
"""

import asyncio
import logging
import math
import secrets
import socket
import time

from kubernetes.aio.client import V1Lease, V1ObjectMeta
from kubernetes.aio.client.exceptions import ApiException
from kubernetes.aio.leaderelection.electionconfig import Config
from kubernetes.aio.leaderelection.leaderelection import LeaderElection
from kubernetes.aio.leaderelection.leaderelectionrecord import LeaderElectionRecord
from kubernetes.aio.leaderelection.resourcelock.leaselock import LeaseLock

from slicewright.kube.connection import Kube, own_namespace
from slicewright.kube.wire import FAILURES

log = logging.getLogger(__name__)
LEASE = "slicewright"
# Outside a pod, the chart's usual namespace, so that a local process contends with an installed one.
_USUAL_NAMESPACE = "slicewright-system"
_LEASE_SECONDS = 15
# Shorter than the Lease, so that a write under way has landed before anyone else may lead.
_TRUSTED_SECONDS = 10
_RENEW_SECONDS = 2
_POLL_SECONDS = 1
_TRY_SECONDS = 4
_RELEASE_SECONDS = 2
_FAILURES = (*FAILURES, ApiException)


def _brief(error: Exception) -> str:
    return f"{error.status} {error.reason}" if isinstance(error, ApiException) else repr(error)


class _Lock(LeaseLock):
    async def create(self, name: str, namespace: str, election_record: LeaderElectionRecord) -> bool:
        """Replaces the library's method, which passes a `pretty=True` that its own client refuses."""
        lease = V1Lease(metadata=V1ObjectMeta(name=name), spec=self.update_lease(election_record))
        await self.api_instance.create_namespaced_lease(namespace, lease)
        return True


class Elector:
    def __init__(self, kube: Kube, namespace: str) -> None:
        # A restarted container has the same host name, and must not take its old Lease for its own.
        identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._lock = _Lock(LEASE, namespace or own_namespace(_USUAL_NAMESPACE), identity, kube.client)
        unused = self.keep  # only the library's own loop calls the two callbacks
        config = Config(self._lock, _LEASE_SECONDS, _TRUSTED_SECONDS, _RENEW_SECONDS, unused, unused)
        self._election = LeaderElection(config)
        self._renewed = -math.inf

    def leads(self) -> bool:
        return time.monotonic() - self._renewed < _TRUSTED_SECONDS

    async def acquire(self) -> None:
        seen = ""
        while not await self._try():
            if (rival := self._rival()) != seen and rival:
                log.info("Standing by: %s leads.", rival)
            seen = rival
            await asyncio.sleep(_POLL_SECONDS)
        log.info("Leading as %s.", self._lock.identity)

    async def keep(self) -> None:
        """Returns when another process holds the Lease. An outage alone only stops the writes until it ends."""
        while True:
            await asyncio.sleep(_RENEW_SECONDS)
            if not await self._try() and (rival := self._rival()):
                self._renewed = -math.inf
                log.error("Lost the Lease to %s.", rival)
                return

    async def release(self) -> None:
        """Gives up the Lease, so that a standby can lead before it would have expired."""
        self._renewed, lock = -math.inf, self._lock
        try:
            async with asyncio.timeout(_RELEASE_SECONDS):
                lease = await lock.api_instance.read_namespaced_lease(LEASE, lock.namespace)
                if lease.spec and lease.spec.holder_identity == lock.identity:
                    lease.spec.holder_identity = None
                    await lock.api_instance.replace_namespaced_lease(LEASE, lock.namespace, lease)
                    log.info("Released the Lease.")
        except _FAILURES as error:
            log.warning("Could not release the Lease: %s", _brief(error))

    def _rival(self) -> str:
        seen = self._election.observed_record
        return seen.holder_identity or "" if seen and seen.holder_identity != self._lock.identity else ""

    async def _try(self) -> bool:
        began = time.monotonic()  # the others count from no earlier than this
        try:
            async with asyncio.timeout(_TRY_SECONDS):
                held = await self._election.try_acquire_or_renew()
        except _FAILURES as error:
            log.warning("Could not take or renew the Lease: %s", _brief(error))
            return False
        if held:
            self._renewed = began
        return held
