"""The reflector that the operator, the client and the lab share, against the real API server."""

import asyncio
from contextlib import aclosing

import pytest

from slicewright.kube import reflector
from slicewright.kube.connection import Kube
from slicewright.kube.reflector import Changed, Deleted, Listed, NotServed, Page, Reflector
from slicewright.kube.wire import ApiError
from tests.support.cluster import TIMEOUT


def follow(cluster, path, script, **options):
    """Runs the script with a function that awaits the next update. Requests go through the proxy."""

    async def main():
        kube = await Kube.connect(kubeconfig=str(cluster.operator.kubeconfig))
        try:
            async with asyncio.timeout(TIMEOUT), aclosing(Reflector(kube, path, **options).updates()) as updates:
                await script(lambda: anext(updates))
        finally:
            await kube.close()

    asyncio.run(main())


def brief(update):
    match update:
        case Page(items):
            return "Page", len(items)
        case Listed(keys):
            return "Listed", keys
        case Changed(obj) | Deleted(obj):
            return type(update).__name__, obj["metadata"]["name"]


def test_it_lists_in_pages_resumes_a_broken_watch_and_lists_again_after_an_expired_one(bare_cluster, monkeypatch):
    cluster, proxy = bare_cluster, bare_cluster.proxy
    monkeypatch.setattr(reflector, "PAGE", 2)

    def add(name):
        cluster.create({"kind": "WorkloadPriorityClass", "metadata": {"name": name}, "value": 1})

    async def script(update):
        assert [brief(await update()) for _ in range(3)] == [("Page", 2), ("Page", 1), ("Listed", ["a", "b", "c"])]
        cluster.delete("WorkloadPriorityClass", "a")
        assert brief(await update()) == ("Deleted", "a")
        for name, break_watch in (("cut", proxy.cut_watches), ("silent", proxy.silence_watches)):
            assert break_watch() == 1
            proxy.refuse(503, times=2)
            add(name)
            assert brief(await update()) == ("Changed", name)
        assert proxy.expire_watches() >= 1
        assert [brief(await update()) for _ in range(3)][-1] == ("Listed", ["b", "c", "cut", "silent"])

    for name in "abc":
        add(name)
    follow(cluster, cluster.path("WorkloadPriorityClass"), script, silence=1)


def test_it_reads_an_event_of_any_size_and_takes_no_stray_404_for_an_absent_kind(bare_cluster):
    cluster, proxy = bare_cluster, bare_cluster.proxy
    # The server escapes each "<" in six bytes, so this event is one line of 5 MB.
    large = {"kind": "Event", "metadata": {"name": "large"}, "message": "<" * 690_000 + "\N{EURO SIGN}" * 270_000}

    async def script(update):
        assert [brief(await update()) for _ in range(2)] == [("Page", 0), ("Listed", [])]
        cluster.create(large | {"involvedObject": {"namespace": cluster.namespace}})
        assert (await update()).obj["message"] == large["message"]
        proxy.refuse(404, path="/events$", times=2)
        proxy.cut_watches()
        assert brief(await update()) == ("Page", 1)

    follow(cluster, "/api/v1/events", script, fields=f"metadata.namespace={cluster.namespace}")


def test_it_lists_from_etcd_only_when_the_cache_is_behind(bare_cluster):
    proxy = bare_cluster.proxy
    proxy.refuse(504, "a gateway timed out", times=2)
    proxy.refuse(504, "Timeout: Too large resource version: 9, current: 1", times=1)

    async def script(update):
        await update()

    follow(bare_cluster, "/api/v1/nodes", script)
    assert [each.query.get("resourceVersion") for each in proxy.seen()] == ["1", "1", "1", None]


def test_it_waits_for_an_absent_kind_without_polling(bare_cluster):
    async def script(update):
        assert isinstance(await update(), NotServed)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(update(), 1.5)

    follow(bare_cluster, "/apis/slicewright.dev/v9/acceleratorjobs", script)
    requests = [(each.path.rpartition("/")[2], each.watch) for each in bare_cluster.proxy.seen()]
    crds = "customresourcedefinitions"
    assert requests == [("acceleratorjobs", False), ("v9", False), (crds, False), (crds, True)]


@pytest.mark.parametrize(
    ("path", "status"), [("/api/v1/secrets", 403), ("/apis/slicewright.dev/v9/acceleratorjobs", 404)]
)
def test_a_client_is_told_of_a_refusal_that_will_last(bare_cluster, path, status):
    async def script(update):
        with pytest.raises(ApiError, match=str(status)):
            await update()

    follow(bare_cluster, path, script, wait_for_access=False)
