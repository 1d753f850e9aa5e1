"""Views of the controllers' Deployments, the operator's Lease and Kueue's configuration, which `doctor` examines."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import yaml

from slicewright.api import labels
from slicewright.util.objects import Json
from slicewright.util.times import seconds
from slicewright.views.watched import DamagedObject

_PROGRAMS = {"kueue": "Kueue", "jobset": "JobSet", labels.MANAGER: "Operator"}


@dataclass(frozen=True, kw_only=True)
class Deployment:
    program: str  # Kueue, JobSet or Operator
    namespace: str
    name: str
    images: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    config_maps: tuple[str, ...] = ()
    ready: int = 0

    @property
    def version(self) -> tuple[int, ...]:
        """Returns the version in its image's tag, or nothing."""
        found = next(filter(None, (re.search(r":v?(\d+)\.(\d+)\.(\d+)", image) for image in self.images)), None)
        return tuple(map(int, found.groups())) if found else ()


def read_deployment(obj: Json) -> Deployment | None:
    """Returns None for a Deployment that is none of the three controllers."""
    meta, pod = obj["metadata"], obj["spec"]["template"]["spec"]
    names = {meta["name"].removesuffix("-controller-manager"), (meta.get("labels") or {}).get("app.kubernetes.io/name")}
    if not (program := next((program for name, program in _PROGRAMS.items() if name in names), "")):
        return None
    return Deployment(
        program=program,
        namespace=meta["namespace"],
        name=meta["name"],
        images=tuple(each["image"] for each in pod["containers"]),
        args=tuple(arg for each in pod["containers"] for arg in each.get("args", ())),
        config_maps=tuple(each["configMap"]["name"] for each in pod.get("volumes", ()) if "configMap" in each),
        ready=obj.get("status", {}).get("availableReplicas", 0),
    )


class Lease(NamedTuple):
    holder: str
    renewed: float
    duration: int


def read_lease(obj: Json | None) -> Lease | None:
    if not (spec := (obj or {}).get("spec")):
        return None
    return Lease(spec.get("holderIdentity") or "", seconds(spec.get("renewTime")), spec.get("leaseDurationSeconds", 15))


class KueueConfig(NamedTuple):
    manages_jobsets: bool
    topology_aware: bool
    deletes_deactivated: bool
    blocks_admission: bool
    sets_ready_timeout: bool = False
    finishes_orphans: bool = True


def read_kueue_config(config_map: Json) -> KueueConfig | None:
    """Returns None if the ConfigMap does not hold Kueue's configuration. Raises DamagedObject."""
    try:
        documents = [yaml.safe_load(text) for text in config_map.get("data", {}).values()]
    except yaml.YAMLError:
        raise DamagedObject(f"the ConfigMap {config_map['metadata']['name']} is not YAML") from None
    config = next((each for each in documents if _setting(each, "kind") == "Configuration"), None)
    if not config:
        return None
    frameworks = _setting(config, "integrations", "frameworks")
    return KueueConfig(
        manages_jobsets=isinstance(frameworks, list) and "jobset.x-k8s.io/jobset" in frameworks,
        topology_aware=_setting(config, "featureGates", "TopologyAwareScheduling") is not False,
        deletes_deactivated=bool(_setting(config, "objectRetentionPolicies", "workloads", "afterDeactivatedByKueue")),
        blocks_admission=bool(_setting(config, "waitForPodsReady", "blockAdmission")),
        sets_ready_timeout=bool(_setting(config, "waitForPodsReady", "timeout")),
        finishes_orphans=_setting(config, "featureGates", "FinishOrphanedWorkloads") is not False,
    )


def _setting(config: object, *path: str) -> object:
    for name in path:
        config = config.get(name) if isinstance(config, dict) else None
    return config
