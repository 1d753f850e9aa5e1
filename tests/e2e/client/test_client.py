"""The Python client, on a network that fails and with few rights."""

import asyncio
import runpy
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from kubernetes.aio.config import incluster_config

from slicewright import AsyncClient, Client, InvalidJob, JobExists, JobNotFound, JobSpec, Phase, WaitTimeout
from tests.support.commands import kubeconfig, token
from tests.support.objects import V6E_2X2
from tools.generate import ROOT

SWEEP = ROOT / "docs/examples/sweep"
SPEC = {"accelerator": "v6e-4", "image": "example.com/train:v1"}


@pytest.fixture
def proxied(cluster, tmp_path):
    """A client, and the proxy between it and the API server."""
    proxy = cluster.second_operator().proxy
    with Client(kubeconfig=kubeconfig(cluster, tmp_path / "config", server=proxy.url)) as client:
        yield client, proxy


def test_calls_are_safe_to_repeat_and_outlast_lost_replies(cluster, proxied):
    client, proxy = proxied
    lost = proxy.lose_reply(method="POST", times=1)
    busy = proxy.refuse(503, "restarting", method="GET", times=2)
    job = client.submit("train", **SPEC, env={"LR": 0.1}, service_account_name="default", labels={"sweep": "a"})
    assert (lost.hits, busy.hits, job.spec.env[0].value) == (1, 2, "0.1")
    assert client.submit("train", job.spec).uid == job.uid
    assert [each.uid for each in client.list({"sweep": "a"})] == [job.uid]
    with pytest.raises(JobExists):
        client.submit("train", JobSpec(**SPEC))
    with pytest.raises(InvalidJob, match="did you mean slices"):
        client.submit("other", **SPEC, slice=2)
    with pytest.raises(WaitTimeout, match="Pending"):
        client.wait("train", timeout=0)

    async def in_a_notebook():
        return client.get("train").phase

    assert asyncio.run(in_a_notebook()) == Phase.PENDING
    assert (client.delete("train", wait=True), client.delete("train")) == (True, False)
    with pytest.raises(JobNotFound):
        client.wait("train")


def test_a_wait_outlasts_cut_watches_and_sees_what_it_missed(cluster, proxied):
    client, proxy = proxied
    cluster.add_pools(V6E_2X2)
    client.submit("train", SPEC)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.wait, "train", timeout=60)
        cluster.wait_for(proxy.cut_watches)
        cluster.wait_for(lambda: len(proxy.seen(watch=True)) >= 2)
        with proxy.watches_down():
            cluster.finish_pods("train")
            cluster.wait_job("train", "Succeeded")
        assert waiting.result().succeeded


def test_a_followed_log_resumes_with_no_line_lost_or_repeated(cluster):
    cluster.add_pools(V6E_2X2)

    async def follow():
        texts = []
        async with AsyncClient(kubeconfig=cluster.kubeconfig) as client:
            await client.submit("train", SPEC)
            async for line in client.logs("train", follow=True):
                texts.append(line.text)
                if len(texts) == 2:
                    pool = (await client.connect())[0].kube.client.rest_client.pool_manager.connector
                    assert len(pool._acquired) >= 3  # the log and two watches
                    for connection in list(pool._acquired):
                        connection.transport.abort()
                if len(texts) == 5:
                    cluster.finish_pods("train")
        return texts

    _, *steps, last = asyncio.run(follow())
    assert [text.split()[1] for text in steps] == [str(step) for step in range(1, len(steps) + 1)]
    assert last == "Done"


def test_the_sweep_runs_as_in_a_pod_with_the_edit_role(cluster, tmp_path, monkeypatch, capsys):
    cluster.add_pools(V6E_2X2 | {"nodes": 3})
    cluster.kubectl("apply", "-k", SWEEP)
    # The lab's pods run no programs, so the script runs here, with what the kubelet gives a pod.
    server = urlsplit(cluster.connection.server)
    mounted = {
        "token": token(cluster, account="sweep"),
        "ca.crt": cluster.connection.ca,
        "namespace": cluster.namespace,
    }
    for name, text in mounted.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(tmp_path / "ca.crt"))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", server.hostname)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.port))
    with ThreadPoolExecutor() as pool:
        sweep = pool.submit(runpy.run_path, str(SWEEP / "sweep.py"), run_name="__main__")
        for number, loss in enumerate((0.9, 0.2, 0.5)):
            cluster.finish_pods(f"lr-{number}", message=f"loss {loss}")
        sweep.result(60)
    runpy.run_path(str(SWEEP / "sweep.py"), run_name="__main__")
    assert capsys.readouterr().out.count("Best: lr=0.0003 with loss 0.2") == 2
    assert [job["status"]["run"] for job in cluster.list("AcceleratorJob")] == [1, 1, 1]
    with Client() as client:
        assert client.submit("code", SPEC, source=SWEEP).namespace == cluster.namespace
