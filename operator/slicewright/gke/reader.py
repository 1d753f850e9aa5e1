"""The operator's only interface to Google. It returns failures as values, and never blocks the event loop."""

import asyncio
import importlib
import logging
import re
from dataclasses import replace
from typing import TYPE_CHECKING

from slicewright.gke.cache import Cache
from slicewright.gke.target import parse_target
from slicewright.views.gke import GkeCluster, GoogleProblem, Pool

if TYPE_CHECKING:
    from slicewright.gke.clients import Clients, Policy

log = logging.getLogger(__name__)

POLICY_SECONDS = 600
ZONES_SECONDS = 3600
FAILURE_SECONDS = 15


class Google:
    """Reads one GKE cluster. Raises ValueError for a malformed cluster path or an endpoint that is not loopback."""

    def __init__(
        self,
        cluster: str,
        *,
        gke_endpoint: str = "",
        compute_endpoint: str = "",
        gke_timeout: float = 15,
        compute_timeout: float = 5,
    ) -> None:
        self._target = parse_target(cluster, gke_endpoint, compute_endpoint)
        self._timeouts = (gke_timeout, compute_timeout)
        self._clients: Clients | None = None
        self._connection: Cache[Clients] = Cache(self._connect, None, FAILURE_SECONDS)
        self._policies: Cache[Policy] = Cache(self._read_policy, POLICY_SECONDS, FAILURE_SECONDS)
        self._zones: Cache[frozenset[str]] = Cache(self._read_zones, ZONES_SECONDS, FAILURE_SECONDS)
        self._reported: set[GoogleProblem] = set()

    async def read_cluster(self) -> GkeCluster | GoogleProblem:
        clients = await self._connection.get("")
        if isinstance(clients, GoogleProblem):
            return clients
        answer = await clients.cluster()
        if isinstance(answer, GoogleProblem):
            return answer
        cluster, tpu_policies = answer
        pools = await asyncio.gather(*(self._with_policy(pool, tpu_policies.get(pool.name)) for pool in cluster.pools))
        return replace(cluster, pools=tuple(pools))

    async def zones_offering(self, machine_type: str) -> frozenset[str] | GoogleProblem:
        """Returns the zones that list the machine type. It may still be out of stock or out of quota there."""
        if not re.fullmatch(r"[a-z][-a-z0-9]{0,62}", machine_type):
            return frozenset()
        # Custom sizes are never listed; they exist wherever their series does.
        if custom := re.match(r"(?:([a-z0-9]+)-)?custom-", machine_type):
            machine_type = f"{custom[1] or 'n1'}-standard-4"
        return await self._zones.get(machine_type)

    async def close(self) -> None:
        await asyncio.gather(self._zones.close(), self._policies.close(), self._connection.close())
        if self._clients:
            await self._clients.close()

    async def _connect(self, _: str) -> Clients | GoogleProblem:
        await asyncio.to_thread(importlib.import_module, "slicewright.gke.clients")
        from slicewright.gke.clients import connect

        clients = await connect(self._target, *self._timeouts)
        if not isinstance(clients, GoogleProblem):
            self._clients = clients
        return clients

    async def _with_policy(self, pool: Pool, name: str | None) -> Pool:
        if name is None or isinstance(policy := await self._policies.get(name), GoogleProblem):
            return pool
        return replace(pool, topology=pool.topology or policy.topology, provision_only=policy.provision_only)

    async def _read_policy(self, name: str) -> Policy | GoogleProblem:
        clients = await self._connection.get("")
        policy = clients if isinstance(clients, GoogleProblem) else await clients.policy(name)
        # The cluster is still returned, so the log is the only place where this shows.
        if not isinstance(policy, GoogleProblem):
            self._reported.clear()
        elif policy not in self._reported:
            self._reported.add(policy)
            log.warning("Cannot read the slice shape in workload policy %s. %s", name, policy.message)
        return policy

    async def _read_zones(self, machine_type: str) -> frozenset[str] | GoogleProblem:
        clients = await self._connection.get("")
        return clients if isinstance(clients, GoogleProblem) else await clients.zones(machine_type)
