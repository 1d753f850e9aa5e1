"""Serves simulated pod logs as a kubelet does, so that `kubectl logs` works through the real API server."""

import asyncio
import ssl
import time

from aiohttp import web

from slicewright.lab.api import Object
from slicewright.lab.layout import LabDir
from slicewright.lab.standins.kube import PODS, Kube, path_of
from slicewright.util.times import seconds, stamp

LOG = "lab.slicewright.dev/log"
SOCKET = "kubelet.sock"
_FOLLOW_SECONDS = 0.2
_MOST_STEPS = 100_000


def log_lines(pod: Object, container: str, state: Object, now: float) -> list[tuple[float, str]]:
    """Returns timed log lines: a start message, the pod's log annotation, a step for each second, and the exit."""
    end = state.get("terminated")
    # A status that was written by hand may have any times, or none.
    started = seconds((end or state["running"]).get("startedAt") or pod["metadata"]["creationTimestamp"])
    ended = min(seconds((end or {}).get("finishedAt")) or now, now)
    steps = range(1, min(int(ended - started), _MOST_STEPS))
    lines = [(started, f"Simulated {container} of {pod['metadata']['name']} started on {pod['spec']['nodeName']}")]
    lines += [(started, line) for line in pod["metadata"].get("annotations", {}).get(LOG, "").splitlines()]
    lines += [(started + step, f"step {step} loss {10 / (step + 3):.4f}") for step in steps]
    if end:
        last = f"Error: exit code {end['exitCode']}" if end["exitCode"] else "Done"
        lines += [(ended, line) for line in (end.get("message") or last).splitlines()]
    return lines


async def serve_logs(kube: Kube, lab: LabDir) -> web.AppRunner:
    """Serves logs on a socket in the working directory, for as long as the caller keeps the returned runner."""
    pods = kube.watch(PODS)

    async def logs(request: web.Request) -> web.StreamResponse:
        query, container = request.query, request.match_info["container"]
        key = f"{request.match_info['namespace']}/{request.match_info['pod']}"
        previous = query.get("previous") == "true"
        pod = await kube.request("GET", path_of(PODS, key), ignore=(404,))
        if pod is None:
            raise web.HTTPNotFound(text=f'pod "{key}" does not exist')
        status = _container_status(pod, container)
        state = status.get("lastState" if previous else "state", {})
        if "running" not in state and "terminated" not in state:
            where = f'container "{container}" in pod "{pod["metadata"]["name"]}"'
            reason = state.get("waiting", {}).get("reason", "ContainerCreating")
            problem = f"previous terminated {where} not found" if previous else f"{where} is waiting to start: {reason}"
            raise web.HTTPBadRequest(text=problem)

        lines = log_lines(pod, container, state, time.time())
        sent = max(len(lines) - int(query.get("tailLines", len(lines))), 0)
        since = time.time() - int(query["sinceSeconds"]) if "sinceSeconds" in query else seconds(query.get("sinceTime"))
        budget = int(query.get("limitBytes", 2**62))
        response = web.StreamResponse(headers={"Content-Type": "text/plain"})
        await response.prepare(request)
        while True:
            stamped = query.get("timestamps") == "true"
            text = "".join(
                f"{stamp(at)} {line}\n" if stamped else f"{line}\n" for at, line in lines[sent:] if at >= since
            )
            await response.write(data := text.encode()[:budget])
            sent, budget = len(lines), budget - len(data)
            if query.get("follow") != "true" or "terminated" in state or not budget:
                return response
            await asyncio.sleep(_FOLLOW_SECONDS)
            current = pods.objects.get(key)
            if current is None or current["metadata"]["uid"] != pod["metadata"]["uid"]:
                return response
            latest = _container_status(current, container)
            newer = latest.get("lastState" if latest.get("restartCount") != status["restartCount"] else "state", {})
            state = newer if "terminated" in newer else state
            lines = log_lines(current, container, state, time.time())
            if "terminated" in state:
                # Its end is dated to the second, so it may be older than a step that was already sent.
                sent = min(sent, len(lines) - max(len(state["terminated"].get("message", "").splitlines()), 1))

    app = web.Application()
    app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", logs)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
    await runner.setup()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(lab.run / "tls.crt", lab.run / "tls.key")
    await web.UnixSite(runner, SOCKET, ssl_context=tls).start()
    return runner


def _container_status(pod: Object, name: str) -> Object:
    statuses = pod["status"].get("containerStatuses", []) + pod["status"].get("initContainerStatuses", [])
    return next((each for each in statuses if each["name"] == name), {})
