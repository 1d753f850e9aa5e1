"""Reads from a simulated pod's annotations how each of its containers behaves."""

import math
from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from slicewright.lab.api import Object
from slicewright.lab.fleet import Seconds
from slicewright.lab.simulated.status import is_sidecar

PREFIX = "lab.slicewright.dev/"
ExitCode = Annotated[int, Field(ge=0, le=255)]
_FOR_THE_WHOLE_POD = ("start-seconds", "stop-seconds", "stop-exit-code")


@dataclass(frozen=True, kw_only=True)
class Timing:
    """The lab's defaults, for pods without annotations."""

    start_seconds: float
    run_seconds: float
    stop_seconds: float


class Behaviour(BaseModel):
    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"), frozen=True)

    start_seconds: Seconds
    seconds: Seconds
    exit_code: ExitCode = 0
    stop_seconds: Seconds
    """The time from SIGTERM until the container exits by itself."""
    stop_exit_code: ExitCode = 143

    @property
    def run_seconds(self) -> float:
        return self.seconds or math.inf


def read_behaviours(spec: Object, annotations: dict[str, str], timing: Timing) -> dict[str, Behaviour]:
    """Returns each container's behaviour by name. Raises ValueError, worded for the user, for a bad annotation."""
    given = {key.removeprefix(PREFIX): value for key, value in annotations.items() if key.startswith(PREFIX)}
    known = [*(str(field.alias) for field in Behaviour.model_fields.values()), "log"]
    if unknown := next((key for key in given if key.partition(".")[0] not in known), None):
        raise ValueError(f"The annotation {PREFIX}{unknown} is not valid: the lab knows {', '.join(known)}.")
    init, first = spec.get("initContainers", []), spec["containers"][0]
    behaviours = {}
    for container in init + spec["containers"]:
        name = container["name"]
        # The start delay applies once for each pod, and an init container runs for about as long.
        defaults = {
            "start-seconds": timing.start_seconds if not init or container is init[0] else 0,
            "stop-seconds": timing.stop_seconds,
            "seconds": max(timing.start_seconds, 1e-9) if container in init and not is_sidecar(container) else 0,
        }
        if container is first and spec["restartPolicy"] != "Always":
            defaults["seconds"] = timing.run_seconds
        shared = {key: value for key, value in given.items() if container is first or key in _FOR_THE_WHOLE_POD}
        own = {key.removesuffix(f".{name}"): value for key, value in given.items() if key.endswith(f".{name}")}
        try:
            behaviours[name] = Behaviour.model_validate(defaults | shared | own)
        except ValidationError as error:
            problem = error.errors()[0]
            raise ValueError(f"The annotation {PREFIX}{problem['loc'][0]} is not valid: {problem['msg']}.") from None
    return behaviours
