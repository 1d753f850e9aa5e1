"""Sorts out the container statuses of a job's pod: which of them are its program, and what they are doing."""

from dataclasses import dataclass
from typing import NamedTuple

from slicewright.api.names import MAIN, MANAGER, PROXY, SERVER
from slicewright.util.objects import Json
from slicewright.util.text import excerpt
from slicewright.util.times import seconds

PROGRAMS = (MAIN, PROXY, MANAGER, SERVER)  # any other container only helps these
CRASH_LOOP = "CrashLoopBackOff"
_ON_ITS_WAY = ("ContainerCreating", "PodInitializing", None)


@dataclass(frozen=True, kw_only=True, slots=True)
class Exit:
    container: str
    code: int
    reason: str = ""
    message: str = ""
    at: float = 0


class Waiting(NamedTuple):
    reason: str
    image: str
    message: str
    container: str = MAIN


@dataclass(frozen=True, kw_only=True, slots=True)
class Containers:
    done: bool  # the program has exited 0
    exit: Exit | None  # the first failure of the program or of an init container
    ended_at: float
    helper_exit: Exit | None  # the first failure of a plain sidecar
    has_helpers: bool
    supervised: bool  # the kubelet may stop the program for a probe or a hook
    working: bool  # the program runs, whatever its helpers do
    running: bool
    lingering: bool  # the program has ended and a plain sidecar has not, and nothing will stop that
    begun: bool  # the kubelet has got as far as a container
    initializing: str  # the init container that the others wait for
    waiting: Waiting | None


def read_containers(spec: Json, status: Json) -> Containers:
    plain, init = [each["name"] for each in spec["containers"]], spec.get("initContainers") or ()
    program = [name for name in plain if name in PROGRAMS] or plain
    sidecars = {each["name"] for each in init if each.get("restartPolicy") == "Always"}
    reports = [*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())]
    helpers = set(plain).difference(program)
    running = {each["name"] for each in reports if "running" in (each.get("state") or ())}
    ends = [
        end
        for each in reports
        if each["name"] not in sidecars
        and (end := _exit(each, "state") or (spec.get("restartPolicy") == "OnFailure" and _exit(each, "lastState")))
    ]
    failures = sorted((end for end in ends if end.code), key=lambda end: end.at)
    failure = next((end for end in failures if end.container not in helpers), None)
    own = [end for end in ends if end.container in program]
    return Containers(
        done=len(own) == len(program) and not failure,
        exit=failure,
        ended_at=failure.at if failure else max((end.at for end in own), default=0),
        helper_exit=next((end for end in failures if end.container in helpers), None),
        has_helpers=bool(helpers or sidecars),
        supervised=any(_is_supervised(each) for each in spec["containers"] if each["name"] in program),
        working=running.issuperset(program),
        running=bool(running),
        lingering=bool(own) and not {end.container for end in ends}.issuperset(plain),
        begun=bool(running or ends or any(each.get("restartCount") for each in reports)),
        initializing=next((each["name"] for each in reversed(init) if each["name"] in running), ""),
        waiting=next(filter(None, (_waiting(each, each["name"] in sidecars) for each in reports)), None),
    )


def _is_supervised(container: Json) -> bool:
    return "livenessProbe" in container or "startupProbe" in container or "postStart" in container.get("lifecycle", ())


def _exit(report: Json, field: str) -> Exit | None:
    if not (end := (report.get(field) or {}).get("terminated")):
        return None
    return Exit(
        container=report["name"],
        code=end["exitCode"],
        reason=end.get("reason", ""),
        message=excerpt(end.get("message", "")[-400:], 400),  # the last lines say the most
        at=seconds(end.get("finishedAt")),
    )


def _waiting(report: Json, is_sidecar: bool) -> Waiting | None:
    wait = (report.get("state") or {}).get("waiting") or {}
    reason, message = wait.get("reason"), excerpt(wait.get("message", ""))
    last = _exit(report, "state") or _exit(report, "lastState")
    # A kubelet shows the back-off only at times, so a sidecar that has ended and is not up again counts as well.
    if last and (reason == CRASH_LOOP or (is_sidecar and reason in _ON_ITS_WAY and not report.get("started"))):
        words = f": {last.message}" if last.message else ""
        reason, message = CRASH_LOOP, f"it exited with code {last.code}{words}"
    return None if reason in _ON_ITS_WAY else Waiting(str(reason), report.get("image", ""), message, report["name"])
