"""The view of a pod that `logs` and `describe` need: its rank in the job, and its containers."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from slicewright.api import labels
from slicewright.api.names import MAIN, WORKER
from slicewright.util.objects import Json
from slicewright.views.pods import PODS, Pod


@dataclass(frozen=True, kw_only=True)
class RankedPod:
    name: str
    uid: str
    slice: int
    rank: int | None  # None for a pod that is no worker, such as the head of a Pathways job
    attempt: tuple[int, int]  # its JobSet's serial number, and that JobSet's restart
    containers: tuple[str, ...]  # with init containers last
    states: Mapping[str, Collection[str]]  # by container: waiting, running or terminated, if the kubelet has said
    view: Pod | None

    @property
    def order(self) -> int:
        return -1 if self.rank is None else self.rank

    def container(self, wanted: str | None) -> str:
        return wanted or (MAIN if MAIN in self.containers else self.containers[0])


def read_ranked_pod(obj: Json, hosts_per_slice: int) -> RankedPod:
    meta, spec, status = obj["metadata"], obj["spec"], obj.get("status") or {}
    tags, view = (meta.get("annotations") or {}) | meta["labels"], PODS.view(obj)

    def number(key: str) -> int:
        text = tags.get(key, "").rpartition("-")[2]
        return int(text) if text.isdecimal() else 0

    rank = number(labels.JOB_INDEX) * hosts_per_slice + number(labels.POD_INDEX)
    statuses = (*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ()))
    return RankedPod(
        name=meta["name"],
        uid=meta["uid"],
        slice=number(labels.JOB_INDEX),
        rank=rank if tags.get(labels.REPLICATED_JOB) == WORKER else None,
        attempt=(number(labels.JOBSET_NAME), number(labels.RESTART)),
        containers=tuple(each["name"] for each in (*spec["containers"], *spec.get("initContainers", ()))),
        states={each["name"]: tuple(each.get("state") or ()) for each in statuses},
        view=view if isinstance(view, Pod) else None,
    )
