"""Faults of real nodes, one on top of another."""

import pytest

from slicewright.lab.api import condition, in_parallel
from slicewright.lab.errors import LabError
from tests.support.scenarios import Scenario

pytestmark = pytest.mark.xdist_group("real nodes")

NODES = ("real-n0", "real-n1")


def assert_both_run_pods(cluster):
    in_parallel(cluster.faults.repair_node, NODES)
    for node in NODES:
        cluster.create(Scenario(ends="").pod(node, node))
    cluster.wait_for(lambda: len(cluster.list("Pod", fields="status.phase=Running")) == 2)


def test_a_broken_node_stays_broken_through_a_reboot_and_can_be_repaired(cluster):
    cluster.faults.break_node("real-n0", unreachable=True)
    in_parallel(cluster.faults.reboot_node, NODES)
    cluster.faults.break_node("real-n1")

    cluster.holds(lambda: all(condition(cluster.get("Node", node), "Ready")["status"] != "True" for node in NODES), 8)
    assert_both_run_pods(cluster)


def test_a_deleted_node_takes_no_fault_and_comes_back_with_its_pool(cluster):
    cluster.delete("Node", "real-n1")
    for fault in (cluster.faults.reject_pods, cluster.faults.fill_disk, cluster.faults.reboot_node):
        with pytest.raises(LabError, match="restore-pool real"):
            fault("real-n1")

    cluster.faults.restore_pool("real")
    cluster.wait_for(lambda: cluster.get("Node", "real-n1"))
    assert_both_run_pods(cluster)
