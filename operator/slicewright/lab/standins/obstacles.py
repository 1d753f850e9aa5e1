"""Looks for what would keep a simulated pod's containers from starting: a Secret, a ConfigMap or an image."""

from collections.abc import Iterator

from slicewright.lab.api import Object
from slicewright.lab.layout import LabDir, read_json
from slicewright.lab.simulated.run import Obstacle
from slicewright.lab.standins.kube import Kube, path_of

MOUNTING = "ContainerCreating"


async def find_obstacles(kube: Kube, lab: LabDir, pod: Object) -> dict[str, Obstacle]:
    """Returns, by container name, what keeps each of the pod's containers from starting."""
    containers = pod["spec"].get("initContainers", []) + pod["spec"]["containers"]
    for volume in pod["spec"].get("volumes", []):
        for kind, field in (("secret", "secretName"), ("configMap", "name")):
            if kind in volume and (problem := await _missing(kube, pod, kind, volume[kind], field)):
                obstacle = Obstacle(MOUNTING, f'MountVolume.SetUp failed for volume "{volume["name"]}" : {problem}')
                return {each["name"]: obstacle for each in containers}
    refused, found = read_json(lab.faults).get("images", {}), {}
    for container in containers:
        if (image := container["image"]) in refused:
            message = f'Back-off pulling image "{image}": ErrImagePull: {refused[image]}'
            found[container["name"]] = Obstacle("ImagePullBackOff", message)
        for kind, reference in _references(container):
            if problem := await _missing(kube, pod, kind, reference, "name"):
                found.setdefault(container["name"], Obstacle("CreateContainerConfigError", problem))
    return found


async def _missing(kube: Kube, pod: Object, kind: str, reference: Object, field: str) -> str | None:
    if reference.get("optional"):
        return None
    key = f"{pod['metadata']['namespace']}/{reference[field]}"
    found = await kube.request("GET", path_of(f"/api/v1/{kind.lower()}s", key), ignore=(404,))
    if found is None:
        return f'{kind.lower()} "{reference[field]}" not found'
    if "key" in reference and reference["key"] not in found.get("data", {}):
        return f"couldn't find key {reference['key']} in {found['kind']} {key}"
    return None


def _references(container: Object) -> Iterator[tuple[str, Object]]:
    for kind in ("secret", "configMap"):
        for source in container.get("envFrom", []):
            if reference := source.get(f"{kind}Ref"):
                yield kind, reference
        for variable in container.get("env", []):
            if reference := variable.get("valueFrom", {}).get(f"{kind}KeyRef"):
                yield kind, reference
