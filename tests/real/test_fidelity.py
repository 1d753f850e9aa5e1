"""The same pods meet the same fault on a real node and on a simulated one, and must go through the same statuses."""

import pytest
import yaml

from slicewright.lab.api import in_parallel
from tests.support.cleanup import remove_work
from tests.support.cluster import TIMEOUT
from tests.support.objects import V6E_2X2
from tests.support.scenarios import Program, Scenario, histories, summary

pytestmark = pytest.mark.xdist_group("real nodes")

NODES = ("real-n0", "v6e-2x2-n0")
CHIPS = {"resources": {"limits": {"google.com/tpu": 4}}}
SHORT, CRASH = Program(seconds=3), Program(seconds=3, exit_code=3)
SAVES, DEAF = Program(stop_seconds=1, stop_exit_code=0), Program(stop_seconds=1000)
SIDECAR = Program(sidecar=True)
ON_FAILURE = {"restartPolicy": "OnFailure"}

UNDISTURBED = {
    "succeeds": Scenario(main=SHORT, ends="Succeeded | main Completed 0 | Initialized"),
    "crashes": Scenario(main=CRASH, ends="Failed | main Error 3 | Initialized"),
    "plain-sidecar": Scenario(
        main=SHORT, beside=Program(), ends="Running | main Completed 0, beside running | Initialized"
    ),
    "outlives-a-crash": Scenario(
        main=CRASH, beside=Program(seconds=7), ends="Failed | main Error 3, beside Completed 0 | Initialized"
    ),
    "in-order": Scenario(
        init=(SHORT, SIDECAR, SHORT),
        main=SHORT,
        ends="Succeeded | init0 Completed 0, init1 Error 143, init2 Completed 0, main Completed 0 | Initialized",
    ),
    "init-fails": Scenario(init=(CRASH,), ends="Failed | init0 Error 3, main PodInitializing"),
    "crash-loop": Scenario(main=CRASH, spec=ON_FAILURE, ends="Running | main running restarts=2 | Initialized Ready"),
    "init-crash-loop": Scenario(
        init=(CRASH,), spec=ON_FAILURE, ends="Pending | init0 running restarts=2, main PodInitializing"
    ),
    "sidecar-crash-loop": Scenario(
        init=(Program(seconds=4, exit_code=3, sidecar=True),),
        ends="Running | init0 running restarts=2, main running | Initialized Ready",
    ),
    "no-secret": Scenario(
        container={"envFrom": [{"secretRef": {"name": "none"}}]},
        ends="Pending | main CreateContainerConfigError | Initialized",
    ),
    "deadline": Scenario(
        main=SAVES, spec={"activeDeadlineSeconds": 10}, ends="Failed DeadlineExceeded | main Completed 0 | Initialized"
    ),
}
DELETED = {
    "exits": Scenario(ends="Failed | main Error 143 | Initialized"),
    "saves": Scenario(main=SAVES, ends="Succeeded | main Completed 0 | Initialized"),
    "deaf": Scenario(main=DEAF, ends="Failed | main Error 137 | Initialized"),
    "sidecar": Scenario(
        main=SAVES, init=(SIDECAR,), ends="Succeeded | init0 Error 143, main Completed 0 | Initialized"
    ),
    "in-init": Scenario(
        init=(Program(),), fault_at="init0 running", ends="Failed | init0 Error 143, main PodInitializing"
    ),
    "never-started": Scenario(
        container={"envFrom": [{"secretRef": {"name": "none"}}]},
        fault_at="CreateContainerConfigError",
        ends="Failed | main ContainerStatusUnknown 137 | Initialized",
    ),
}
EVICTED = {
    "exits": Scenario(ends="Failed | main Error 143 | EvictionByEvictionAPI Initialized"),
    "saves": Scenario(main=SAVES, ends="Succeeded | main Completed 0 | EvictionByEvictionAPI Initialized"),
}
SHUT_DOWN = {
    "exits": Scenario(ends="Failed Terminated | main Error 143 | Initialized TerminationByKubelet"),
    "saves": Scenario(main=SAVES, ends="Succeeded | main Completed 0 | Initialized TerminationByKubelet"),
    "deaf": Scenario(main=DEAF, ends="Failed Terminated | main Error 137 | Initialized TerminationByKubelet"),
}
SHORT_OF_DISK = {
    "exits": Scenario(ends="Failed Evicted | main Error 143 | Initialized TerminationByKubelet"),
    "saves": Scenario(main=SAVES, ends="Succeeded | main Completed 0 | Initialized TerminationByKubelet"),
    "late": Scenario(fault_at=None, ends="Failed Evicted"),
}
REJECTED = {"late": Scenario(container=CHIPS, fault_at=None, ends="Failed UnexpectedAdmissionError")}
REBOOTED = {
    "plain": Scenario(ends="Failed | main Unknown 255 | Initialized"),
    "restarts": Scenario(spec=ON_FAILURE, ends="Running | main running restarts=1 | Initialized Ready"),
    "chips": Scenario(container=CHIPS, ends="Failed UnexpectedAdmissionError"),
}
FAULTS = {
    "none": (UNDISTURBED, None),
    "deletion": (DELETED, lambda cluster, node, pods: [cluster.delete("Pod", pod) for pod in pods]),
    "eviction": (EVICTED, lambda cluster, node, pods: [cluster.faults.evict_pod(pod) for pod in pods]),
    "shutdown": (SHUT_DOWN, lambda cluster, node, pods: cluster.faults.reboot_node(node, graceful=True)),
    "disk pressure": (SHORT_OF_DISK, lambda cluster, node, pods: cluster.faults.fill_disk(node)),
    "rejection": (REJECTED, lambda cluster, node, pods: cluster.faults.reject_pods(node)),
    "reboot": (REBOOTED, lambda cluster, node, pods: cluster.faults.reboot_node(node)),
}


# A real kubelet looks at its containers once a second, and a busy one skips a status now and then.
ATTEMPTS = 4
_CODE_LOST = ("Failed Evicted | main ContainerCreating", "Failed Evicted | main ContainerStatusUnknown")


def play(cluster, scenarios, fault, node):
    """Creates the pods on this node, and brings the fault about."""
    early = {f"{node}-{name}": each for name, each in scenarios.items() if each.fault_at}
    for name, scenario in early.items():
        cluster.create(scenario.pod(name, node))
    if fault:
        cluster.wait_for(
            lambda: all(each.fault_at in summary(cluster.get("Pod", name)) for name, each in early.items())
        )
        fault(cluster, node, list(early))
    for name, scenario in scenarios.items():
        if not scenario.fault_at:
            cluster.create(scenario.pod(f"{node}-{name}", node))


def comparable(history, scenario):
    """Without the differences that docs/lab.md lists."""
    if "restarts=" in scenario.ends and scenario.ends in history:
        history = history[: history.index(scenario.ends) + 1]
    if scenario.fault_at == "CreateContainerConfigError":
        history = list(dict.fromkeys(history))
    return [line for line in history if "CrashLoopBackOff" not in line]


def without_a_lost_exit_code(real, simulated):
    """A real kubelet that is short of disk may remove a container before it has read the exit code."""
    if not real[-1].startswith(_CODE_LOST):
        return [real, simulated]
    ended = ("Failed", "Succeeded")
    return [
        [*(line for line in each if not line.startswith(ended)), each[-1].rpartition(" | ")[2]]
        for each in (real, simulated)
    ]


def record(cluster, scenarios, fault):
    """For each scenario, its statuses on the real node and on the simulated one."""
    cluster.namespace = cluster.new_namespace()
    since = cluster.latest_version()
    in_parallel(lambda node: play(cluster, scenarios, fault, node), NODES)

    def ended():
        seen = histories(cluster, since)
        found = {name: [seen[f"{node}-{name}"] for node in NODES] for name in scenarios}
        for name, pair in found.items():
            assert all(scenarios[name].ends in each or each[-1].startswith(("Succeeded", "Failed")) for each in pair), (
                pair
            )
        return {name: [comparable(each, scenarios[name]) for each in pair] for name, pair in found.items()}

    recorded = cluster.wait_for(ended, 2 * TIMEOUT, "every pod's last status")
    remove_work(cluster)
    in_parallel(cluster.faults.repair_node, NODES)
    return recorded


@pytest.mark.parametrize(("scenarios", "fault"), FAULTS.values(), ids=list(FAULTS))
def test_pods_go_through_the_same_statuses(cluster, scenarios, fault):
    for _ in range(ATTEMPTS):
        cluster.remove_pools(V6E_2X2["name"])
        cluster.add_pools(V6E_2X2)
        recorded = record(cluster, scenarios, fault)
        assert {name: simulated[-1] for name, (_, simulated) in recorded.items()} == {
            name: each.ends for name, each in scenarios.items()
        }
        compared = {name: without_a_lost_exit_code(*pair) for name, pair in recorded.items()}
        different = {name: pair for name, pair in compared.items() if pair[0] != pair[1]}
        print(yaml.safe_dump(different, width=200))
        if not (scenarios := {name: scenarios[name] for name in different}):
            return
    pytest.fail(f"Real, then simulated:\n{yaml.safe_dump(different, width=200)}")
