"""Simulates the life cycle of one pod on a simulated node.

Each step starts from the status in the API, so changes that others make there are kept. Only times are held in memory.
"""

from dataclasses import dataclass

from slicewright.lab.api import Object, condition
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
    """Describes what keeps a container from starting."""

    reason: str
    message: str


class PodRun:
    def __init__(self, node: Object, timing: Timing) -> None:
        self.timers = Timers()
        self.signalled: list[str] = []
        """The containers that have just been sent SIGTERM. The caller reports them, and empties the list."""
        self._timing = timing
        self._boot = boot_id(node)
        self._stop: stops.Stop | None = None
        self._rejection: Object | None = None
        self._own_reasons = set(status.STARTING)

    def step(self, pod: Object, node: Object, obstacles: dict[str, Obstacle], clock: float) -> Object | None:
        """Returns a live pod's next status, or None to wait for `timers.next_due`. Obstacles are by container."""
        self.timers.advance(clock)
        before = status.containers_of(pod)
        containers = status.containers_of(pod)
        is_new = pod["status"]["phase"] == "Pending" and "startTime" not in pod["status"]
        rebooted = self._boot != boot_id(node)
        if (is_new or rebooted) and "deletionTimestamp" not in pod["metadata"]:
            self._rejection = self._rejection or stops.rejection(pod, node)
        if self._rejection:
            # The kubelet starts from an empty status, and shows that first if the pod had containers.
            empty = dict.fromkeys(("conditions", "containerStatuses", "initContainerStatuses", "podIP", "podIPs"))
            return empty if "containerStatuses" in pod["status"] else empty | self._rejection | {"startTime": now()}
        if rebooted and _lose_running(containers):
            return status.pod_status(pod, containers, pod["status"]["phase"], _outcome(pod, containers))
        self._boot = boot_id(node)
        try:
            behaviours = read_behaviours(pod["spec"], pod["metadata"].get("annotations", {}), self._timing)
        except ValueError as error:
            behaviours = read_behaviours(pod["spec"], {}, self._timing)
            obstacles = dict.fromkeys(containers, Obstacle("CreateContainerConfigError", str(error)))

        if not self._stop and (stop := stops.stop_from_outside(pod, node, self.timers)):
            self._stop, names = stop, (each["name"] for each in pod["spec"]["containers"])
            self.signalled = [name for name in names if "running" in containers[name]["state"]]
        if self._stop:
            return self._stop_pod(pod, containers, behaviours, self._stop)
        if not _outcome(pod, containers):
            self._advance(pod, containers, behaviours, obstacles)
        # The status first shows the main containers' exits, then the sidecars', and only then the final phase.
        if _outcome(pod, containers) and (containers == before or not _any_running(containers)):
            stopped = self._stop_containers(pod, containers, behaviours, stops.sidecars_grace(pod))
            if stopped and self.timers.passed("remove sandbox", self._timing.stop_seconds / 2):
                return _final_status(pod, containers)
        if containers == before and not is_new:
            return None
        started = all("waiting" not in containers[each["name"]]["state"] for each in pod["spec"]["containers"])
        phase = "Running" if started else pod["status"]["phase"]
        return status.pod_status(pod, containers, phase, _outcome(pod, containers))

    def _advance(
        self, pod: Object, containers: Containers, behaviours: dict[str, Behaviour], obstacles: dict[str, Obstacle]
    ) -> None:
        """Advances each container. Init containers start one after another, and then all the others start at once."""
        init, may_start = pod["spec"].get("initContainers", []), True
        for spec in init + pod["spec"]["containers"]:
            name = spec["name"]
            container, behaviour = containers[name], behaviours[name]
            reason = container["state"].get("waiting", {}).get("reason")
            holds_up_the_rest = spec in init and not status.lets_next_start(spec, container)
            if "running" in container["state"]:
                if self.timers.passed(_run_timer(container), behaviour.run_seconds):
                    container["state"] = status.terminated(container, behaviour.exit_code)
            elif reason in self._own_reasons:
                if may_start:
                    self._start(container, behaviour, obstacles.get(name))
            elif _restarts(pod, spec, container):
                self._restart(pod, container)
            may_start = may_start and not holds_up_the_rest

    def _start(self, container: Object, behaviour: Behaviour, obstacle: Obstacle | None) -> None:
        if not self.timers.passed(f"start {container['name']}", behaviour.start_seconds):
            return
        if obstacle is None:
            container["state"] = status.running()
        elif obstacle.reason not in status.STARTING:
            self._own_reasons.add(obstacle.reason)
            container["state"] = status.waiting(obstacle.reason, obstacle.message)

    def _restart(self, pod: Object, container: Object) -> None:
        """Restarts the container, the first time at once and later after a back-off that doubles."""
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

    def _stop_pod(
        self, pod: Object, containers: Containers, behaviours: dict[str, Behaviour], stop: stops.Stop
    ) -> Object | None:
        """Stops the pod. As with a real kubelet, the status shows no exit until all containers have stopped."""
        if stop.is_deadline and condition(pod, "Ready").get("status") == "True":
            unready = {"status": "False", "reason": "PodFailed"}
            return {"conditions": status.with_conditions(pod["status"], {"Ready": unready, "ContainersReady": unready})}
        if not self._stop_containers(pod, containers, behaviours, stop.grace):
            return None
        final = _final_status(pod, containers, fail=stop.is_deadline)
        # A program that saves and exits 0 makes its pod Succeeded, even when the node took it away.
        if stop.reason and final["phase"] == "Failed":
            final |= {"reason": stop.reason, "message": stop.message}
        return final | (status.disrupted(final, "TerminationByKubelet", stop.message) if stop.is_disruption else {})

    def _stop_containers(
        self, pod: Object, containers: Containers, behaviours: dict[str, Behaviour], grace: float
    ) -> bool:
        """Returns True once the last running container has exited. Sidecars get SIGTERM last, in reverse order."""
        sidecars = [each["name"] for each in pod["spec"].get("initContainers", []) if is_sidecar(each)]
        stopping_for = -self.timers.left("stop", 0)
        latest, codes = 0.0, {}
        for name in [*(name for name in containers if name not in sidecars), *reversed(sidecars)]:
            if "running" in containers[name]["state"]:
                behaviour = behaviours[name]
                work_left = self.timers.left(_run_timer(containers[name]), behaviour.run_seconds)
                seconds, codes[name] = min(
                    ((latest if name in sidecars else 0) + behaviour.stop_seconds, behaviour.stop_exit_code),
                    (stopping_for + work_left, behaviour.exit_code),
                    (grace, _KILLED),
                    key=lambda ending: ending[0],
                )
                latest = max(latest, seconds)
        if not self.timers.passed("stop", latest):
            return False
        for name, code in codes.items():
            containers[name]["state"] = status.terminated(containers[name], code)
        return True


def _any_running(containers: Containers) -> bool:
    return any("running" in each["state"] for each in containers.values())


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
    """Returns the pod's final phase once an init container has failed or all regular containers have ended for good."""

    def final_code(spec: Object) -> int | None:
        return None if _restarts(pod, spec, containers[spec["name"]]) else exit_code(containers[spec["name"]])

    if any(map(final_code, pod["spec"].get("initContainers", []))):
        return "Failed"
    codes = list(map(final_code, pod["spec"]["containers"]))
    return None if None in codes else "Failed" if any(codes) else "Succeeded"


def _lose_running(containers: Containers) -> bool:
    """Ends the running containers as the runtime reports them after a power cut. Returns whether there were any."""
    lost = [each for each in containers.values() if "running" in each["state"]]
    for container in lost:
        container["state"] = status.terminated(container, 255, "Unknown")
    return bool(lost)


def _final_status(pod: Object, containers: Containers, *, fail: bool = False) -> Object:
    """Returns a finished pod's status. Containers that follow an unfinished init container are still waiting in it."""
    init = pod["spec"].get("initContainers", [])
    initialized = all(status.lets_next_start(spec, containers[spec["name"]]) for spec in init)
    for container in containers.values():
        if "waiting" in container["state"] and container["lastState"]:
            container.update(state=container["lastState"], lastState={})
        elif "waiting" in container["state"] and initialized:
            container["state"] = status.terminated(container, _KILLED, "ContainerStatusUnknown", _LOST)
    fail = fail or any(exit_code(containers[each["name"]]) != 0 for each in pod["spec"]["containers"])
    return status.pod_status(pod, containers, "Failed" if fail else "Succeeded")
