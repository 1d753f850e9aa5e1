"""Metrics, the dashboard and alerts on a real Prometheus, and the log."""

import json
import re

import pytest
import yaml

from slicewright.lab.processes import Process
from slicewright.lab.tools import tool
from tests.support.checks import wait_status
from tests.support.objects import V6E_2X2
from tests.support.ports import Port
from tests.support.schedules import miss_ticks, schedule, wait_new_job, wait_result, wait_schedule
from tools.deploy import CHART

SECRET = "do-not-log-this"


@pytest.fixture
def watched(bare_cluster):
    port = Port()
    bare_cluster.add_pools(V6E_2X2 | {"nodes": 2})
    bare_cluster.operator.start(*port.flags)
    return bare_cluster, port


def test_metrics_follow_jobs_and_chips_and_name_no_job(watched):
    cluster, port = watched
    for name in ("one", "two", "three"):
        cluster.submit(f"job-{name}", accelerator="v6e-4")
        cluster.wait_job(f"job-{name}", "Queued" if name == "three" else "Running")
    cluster.submit("job-wrong", accelerator="v6e-3")
    cluster.wait_for(lambda: port.metric("jobs_finished_total", phase="Failed") == 1)
    assert (port.metric("jobs"), port.metric("jobs", phase="Running", reason="Running")) == (4, 2)
    offering = cluster.job("job-one")["status"]["resolved"]["offering"]
    chips = [port.metric(f"{name}_chips", offering=offering) for name in ("offering", "admitted", "running", "queued")]
    assert chips == [8, 8, 8, 4]
    used = port.metric("chip_seconds_total", namespace=cluster.namespace)
    cluster.wait_for(lambda: port.metric("chip_seconds_total", namespace=cluster.namespace) > used + 4)

    cluster.faults.evict_pod(cluster.pods("job-one")[0]["metadata"]["name"])
    wait_status(cluster, "job-one", reason="Running", disruptions=1)
    assert port.metric("disruptions_total") == port.metric("disruptions_total", reason="Evicted") == 1
    assert port.metric("time_to_admission_seconds_count") == port.metric("time_to_running_seconds_count") == 2
    assert "job-" not in port.get("/metrics")[1]

    cluster.operator.restart()
    assert (port.metric("jobs"), port.metric("running_chips"), port.metric("jobs_finished_total")) == (4, 8, 0)
    cluster.request("DELETE", cluster.path("AcceleratorJob"))
    cluster.wait_for(lambda: port.metric("jobs") == port.metric("admitted_chips") == 0)
    used = port.metric("chip_seconds_total")
    cluster.holds(lambda: port.metric("chip_seconds_total") == used, 0.3)
    cluster.delete("Namespace", cluster.namespace)
    cluster.remove_pools("v6e-2x2")
    cluster.wait_for(lambda: port.metric("chip_seconds_total") is port.metric("offering_chips") is None)


def test_the_dashboard_and_the_alerts_work_on_a_real_prometheus(watched, tmp_path, request):
    cluster, operator = watched
    server, alerts = Port(), CHART / "files/alerts.yaml"
    config = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": [str(alerts)],
        "scrape_configs": [{"job_name": "slicewright", "static_configs": [{"targets": [operator.address]}]}],
    }
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    prometheus = Process([tool("prometheus"), f"--web.listen-address={server.address}"], tmp_path / "log", cwd=tmp_path)
    prometheus.start()
    request.addfinalizer(prometheus.kill)
    cluster.wait_for(lambda: server.get("/-/ready")[0] == 200)

    def query(expression):
        code, text = server.get("/api/v1/query", query=expression.replace("$__rate_interval", "1m"))
        if code != 200:
            pytest.fail(f"{expression}: {text}")
        return json.loads(text)["data"]["result"]

    def raised():
        return {each["metric"]["alertname"].removeprefix("Slicewright") for each in query("ALERTS")}

    cluster.wait_for(lambda: query("slicewright_leader == 1") and not raised())
    schedule(cluster)
    miss_ticks(cluster)
    cluster.wait_job(job := wait_new_job(cluster), "Running")
    cluster.finish_pods(job, 1)
    wait_result(cluster, job, "Failed")
    schedule(cluster, "broken", timeZone="Nowhere")
    cluster.submit("absent", accelerator="l4")
    cluster.faults.refuse_image("example.com/missing", "not found")
    cluster.submit("stuck", accelerator="v6e-4", image="example.com/missing")
    cluster.wait_job("stuck", "Starting")
    cluster.proxy.refuse(500, method="PUT", path="cronacceleratorjobs/refused/status")
    schedule(cluster, "refused")
    wanted = {"ScheduledJobFailed", "ScheduleNotRunning", "JobsPending", "ChipsHeldIdle", "ReconcileErrors"}
    cluster.wait_for(lambda: raised() == wanted)

    panels = json.loads((CHART / "files/dashboard.json").read_text())["panels"]
    for expression in (target["expr"] for panel in panels for target in panel["targets"]):
        cluster.wait_for(lambda expression=expression: query(expression), what=f"data for {expression}")
    (group,) = json.loads(server.get("/api/v1/rules")[1])["data"]["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}
    assert "error" not in json.dumps([each["annotations"]["summary"] for r in group["rules"] for each in r["alerts"]])
    for name in set(re.findall(r"slicewright_\w+", alerts.read_text())):
        assert query(name), f"An alert reads {name}, which does not exist."
    cluster.operator.kill()
    cluster.wait_for(lambda: "HasNoLeader" in raised())


@pytest.mark.operator("--log-format", "json")
def test_logs_are_json_and_never_hold_an_environment_value(cluster):
    cluster.add_pools(V6E_2X2)
    env = [{"name": "TOKEN", "value": SECRET}]
    cluster.submit("train", accelerator="v6e-4", env=env)
    cluster.finish_pods("train", 1, message=f"TOKEN={SECRET}")
    cluster.wait_job("train", "Failed", message=SECRET)
    # Refusals and validation errors quote what they refuse.
    with cluster.proxy.refuse(422, f"Invalid value: {SECRET}", method="POST", path="jobs(ets)?$"):
        cluster.submit("refused", accelerator="v6e-4", env=env)
        cluster.wait_job("refused", "Pending", "CreateRefused", message=SECRET)
        schedule(cluster, job={"env": env})
        wait_schedule(cluster, reason="InvalidTemplate", message=SECRET)
    with cluster.proxy.drop(method="POST", path="jobsets$") as rule:
        cluster.submit("dropped", accelerator="v6e-4", env=env)
        cluster.wait_for(lambda: rule.hits and "Could not reconcile" in cluster.operator.log())
    cluster.operator.stop()
    assert SECRET not in cluster.operator.log()
    lines = [json.loads(line) for line in cluster.operator.process.output().splitlines()]
    assert all({"time", "severity", "logger", "message"} <= line.keys() for line in lines)
    failed = {"severity": "WARNING", "namespace": cluster.namespace, "object": "train", "reason": "ContainerFailed"}
    assert any(failed.items() <= line.items() for line in lines)
