"""The proxy that other tests rely on to spoil the operator's requests."""

import json
from collections.abc import Iterator
from dataclasses import replace

import pytest
import urllib3

from slicewright.lab.api import Api, ApiError, Object
from tests.support.cluster import Cluster


@pytest.fixture
def client(bare_cluster: Cluster) -> Api:
    return Api(replace(bare_cluster.connection, server=bare_cluster.proxy.url), bare_cluster.namespace)


def config_map(name: str) -> Object:
    return {"kind": "ConfigMap", "metadata": {"name": name}}


def watch(client: Api) -> Iterator[Object]:
    url = f"{client.connection.server}{client.path('ConfigMap')}?watch=true"
    headers = {"Authorization": f"Bearer {client.connection.token}"}
    reply = urllib3.request("GET", url, headers=headers, preload_content=False, retries=False, timeout=30)
    return (json.loads(line) for chunk in reply.read_chunked() for line in chunk.splitlines())


def test_only_the_chosen_write_is_refused(bare_cluster: Cluster, client: Api) -> None:
    rule = bare_cluster.proxy.refuse(429, method="WRITE", path="configmaps", skip=1, times=1)
    client.create(config_map("a"))
    with pytest.raises(ApiError, match="429"):
        client.create(config_map("b"))
    client.create(config_map("b"))
    assert rule.hits == 1
    assert [request.status for request in bare_cluster.proxy.writes()] == [201, 429, 201]


def test_a_dropped_write_never_lands_and_one_whose_reply_is_lost_does(bare_cluster: Cluster, client: Api) -> None:
    with bare_cluster.proxy.drop(method="POST"), pytest.raises(ApiError, match="does not answer"):
        client.create(config_map("dropped"))
    with bare_cluster.proxy.lose_reply(method="POST"), pytest.raises(ApiError, match="does not answer"):
        client.create(config_map("lost"))
    assert [obj["metadata"]["name"] for obj in client.list("ConfigMap")] == ["lost"]


def test_hooks_run_on_either_side_of_a_write(bare_cluster: Cluster, client: Api) -> None:
    counts: list[int] = []
    for add in (bare_cluster.proxy.before, bare_cluster.proxy.after):
        add(lambda: counts.append(len(bare_cluster.list("ConfigMap"))), method="POST")
    client.create(config_map("a"))
    assert counts == [0, 1]


def test_a_watch_that_is_down_misses_events_and_then_expires(bare_cluster: Cluster, client: Api) -> None:
    events = watch(client)
    bare_cluster.create(config_map("seen"))
    assert next(events)["object"]["metadata"]["name"] == "seen"
    with bare_cluster.proxy.watches_down("configmaps"):
        bare_cluster.create(config_map("missed"))
    assert [(event["type"], event["object"]["code"]) for event in events] == [("ERROR", 410)]


def test_a_cut_watch_breaks(bare_cluster: Cluster, client: Api) -> None:
    events = watch(client)
    assert bare_cluster.proxy.cut_watches("configmaps") == 1
    with pytest.raises(urllib3.exceptions.ProtocolError):
        next(events)
