"""One pod's life on a simulated node.

Each step starts from the status in the API, so what others write there stands. Only times are kept in memory.
"""

from dataclasses import dataclass

from slicewright.lab.api import Object
from slicewright.lab.nodes import boot_id, now
from slicewright.lab.simulated import status, stops
from slicewright.lab.simulated.behaviour import Behaviour, Timing, read_behaviours
from slicewright.lab.simulated.status import Containers, exit_code, is_sidecar
from slicewright.lab.simulated.timers import Timers

_CRASH_LOOP = "CrashLoopBackOff"
_FIRST_BACK_OFF, _LONGEST_BACK_OFF = 10, 300
_KILLED = 137
_LOST = "The container could not be located when the pod was terminated"


@dataclass(frozen=True)
class Obstacle:
    """Keeps a container from starting."""

    reason: str
    message: str


class PodRun:
    def __init__(self, node: Object, timing: Timing) -> None:
        self.timers = Timers()
        self._timing = timing
        self._boot = boot_id(node)
        self._stop: stops.Stop | None = None
        self._own_reasons = set(status.STARTING)

    def step(self, pod: Object, node: Object, obstacles: dict[str, Obstacle], clock: float) -> Object | None:
        """The unfinished pod's next status, or None to wait for `timers.next_due`. Obstacles are by container."""
        self.timers.advance(clock)
        before = status.containers_of(pod)
        containers = status.containers_of(pod)
        is_new = pod["status"]["phase"] == "Pending" and "startTime" not in pod["status"]
        rebooted = self._boot != boot_id(node)
        if (
            (is_new or rebooted)
            and "deletionTimestamp" not in pod["metadata"]
            and (refusal := stops.rejection(pod, node))
        ):
            return refusal | {"startTime": pod["status"].get("startTime") or now()}
        if rebooted and _lose_running(containers):
            return status.pod_status(pod, containers, pod["status"]["phase"], _outcome(pod, containers))
        self._boot = boot_id(node)
        try:
            behaviours = read_behaviours(pod["spec"], pod["metadata"].get("annotations", {}), self._timing)
        except ValueError as error:
            behaviours = read_behaviours(pod["spec"], {}, self._timing)
            obstacles = dict.fromkeys(containers, Obstacle("CreateContainerConfigError", str(error)))

        self._stop = self._stop or stops.stop_from_outside(pod, node, self.timers)
        if not self._stop and not _outcome(pod, containers):
            self._advance(pod, containers, behaviours, obstacles)
        if not self._stop and _outcome(pod, containers):
            self._stop = stops.stop_for_sidecars(pod)
        if self._stop and (final := self._wind_down(pod, containers, behaviours, self._stop)):
            return final
        if containers == before and not is_new:
            return None
        started = all("waiting" not in containers[each["name"]]["state"] for each in pod["spec"]["containers"])
        phase = "Running" if started and not self._stop else pod["status"]["phase"]
        return status.pod_status(pod, containers, phase, _outcome(pod, containers))

    def _advance(
        self, pod: Object, containers: Containers, behaviours: dict[str, Behaviour], obstacles: dict[str, Obstacle]
    ) -> None:
        """Init containers start one after another, and then all plain ones at once."""
        init, may_start = pod["spec"].get("initContainers", []), True
        for spec in init + pod["spec"]["containers"]:
            name = spec["name"]
            container, behaviour = containers[name], behaviours[name]
            reason = container["state"].get("waiting", {}).get("reason")
            if "running" in container["state"]:
                if self.timers.passed(_run_timer(container), behaviour.run_seconds):
                    container["state"] = status.terminated(container, behaviour.exit_code)
            elif reason in self._own_reasons:
                if may_start:
                    self._start(container, behaviour, obstacles.get(name))
            elif _restarts(pod, spec, container):
                self._restart(pod, container)
            if spec in init:
                may_start = may_start and status.lets_next_start(spec, container)

    def _start(self, container: Object, behaviour: Behaviour, obstacle: Obstacle | None) -> None:
        if not self.timers.passed(f"start {container['name']}", behaviour.start_seconds):
            return
        if obstacle is None:
            container["state"] = status.running()
        elif obstacle.reason not in status.STARTING:
            self._own_reasons.add(obstacle.reason)
            container["state"] = status.waiting(obstacle.reason, obstacle.message)

    def _restart(self, pod: Object, container: Object) -> None:
        """The first time at once, and then after a back-off that doubles."""
        name, restarts = container["name"], container["restartCount"]
        back_off = min(_FIRST_BACK_OFF * 2 ** (restarts - 1), _LONGEST_BACK_OFF) if restarts else 0
        if "terminated" in container["state"]:
            container["lastState"] = container["state"]
        if self.timers.passed(f"back off {name} {restarts}", back_off):
            container.update(state=status.running(), restartCount=restarts + 1)
        elif "terminated" in container["state"]:
            which = "{name}_{namespace}({uid})".format_map(pod["metadata"])
            message = f"back-off {back_off}s restarting failed container={name} pod={which}"
            container["state"] = status.waiting(_CRASH_LOOP, message)

    def _wind_down(
        self, pod: Object, containers: Containers, behaviours: dict[str, Behaviour], stop: stops.Stop
    ) -> Object | None:
        """Returns the final status when it is time. As with a real kubelet, nothing shows until all have stopped."""
        if any("running" in each["state"] for each in containers.values()):
            seconds, codes = self._stopping(pod, containers, behaviours, stop.grace)
            if not self.timers.passed("stop", seconds):
                return None
            for name, code in codes.items():
                containers[name]["state"] = status.terminated(containers[name], code)
        if not self.timers.passed("remove sandbox", self._timing.stop_seconds / 2):
            return None
        _end_waiting(pod, containers)
        succeeded = all(exit_code(containers[each["name"]]) == 0 for each in pod["spec"]["containers"])
        final = status.pod_status(pod, containers, "Succeeded" if succeeded and not stop.reason else "Failed")
        if stop.reason:
            final |= {"reason": stop.reason, "message": stop.message}
        return final | (status.disrupted(final, "TerminationByKubelet", stop.message) if stop.disruption else {})

    def _stopping(
        self, pod: Object, containers: Containers, behaviours: dict[str, Behaviour], grace: float
    ) -> tuple[float, dict[str, int]]:
        """How long the running containers take, and their exit codes. Sidecars go last, in reverse order."""
        sidecars = [each["name"] for each in pod["spec"].get("initContainers", []) if is_sidecar(each)]
        stopping_for = -self.timers.left("stop", 0)
        latest, codes = 0.0, {}
        for name in [*(name for name in containers if name not in sidecars), *reversed(sidecars)]:
            if "running" in containers[name]["state"]:
                behaviour = behaviours[name]
                seconds, codes[name] = min(
                    ((latest if name in sidecars else 0) + behaviour.stop_seconds, behaviour.stop_exit_code),
                    (
                        stopping_for + self.timers.left(_run_timer(containers[name]), behaviour.run_seconds),
                        behaviour.exit_code,
                    ),
                    (grace, _KILLED),
                    key=lambda ending: ending[0],
                )
                latest = max(latest, seconds)
        return latest, codes


def _run_timer(container: Object) -> str:
    return f"run {container['name']} {container['restartCount']}"


def _restarts(pod: Object, spec: Object, container: Object) -> bool:
    policy = spec.get("restartPolicy") or pod["spec"]["restartPolicy"]
    if policy == "Never":
        return False
    if (code := exit_code(container)) is None:
        return bool(container["state"].get("waiting", {}).get("reason") == _CRASH_LOOP)
    return code != 0 or (policy == "Always" and (is_sidecar(spec) or spec in pod["spec"]["containers"]))


def _outcome(pod: Object, containers: Containers) -> str | None:
    """The phase that the pod has earned, once a failed init container or all plain containers have ended for good."""

    def final_code(spec: Object) -> int | None:
        return None if _restarts(pod, spec, containers[spec["name"]]) else exit_code(containers[spec["name"]])

    if any(map(final_code, pod["spec"].get("initContainers", []))):
        return "Failed"
    codes = list(map(final_code, pod["spec"]["containers"]))
    return None if None in codes else "Failed" if any(codes) else "Succeeded"


def _lose_running(containers: Containers) -> bool:
    """What the runtime says after a power cut. Returns whether any container was running."""
    lost = [each for each in containers.values() if "running" in each["state"]]
    for container in lost:
        container["state"] = status.terminated(container, 255, "Unknown")
    return bool(lost)


def _end_waiting(pod: Object, containers: Containers) -> None:
    """Containers behind an unfinished init container go on waiting, even in a finished pod."""
    init = pod["spec"].get("initContainers", [])
    initialized = all(status.lets_next_start(spec, containers[spec["name"]]) for spec in init)
    for container in containers.values():
        if "waiting" in container["state"] and container["lastState"]:
            container.update(state=container["lastState"], lastState={})
        elif "waiting" in container["state"] and initialized:
            container["state"] = status.terminated(container, _KILLED, "ContainerStatusUnknown", _LOST)
