"""`slicewright describe`, which shows one job on one screen."""

import shlex
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from slicewright.cli import terminal
from slicewright.cli.common import JobName, cluster_options, output_option, run
from slicewright.cli.terminal import painted, safe, span, wrapped

if TYPE_CHECKING:
    from slicewright.api.status import Attempt, Resolved
    from slicewright.client import AsyncClient, Job
    from slicewright.views.ranks import RankedPod

_MOST_ATTEMPTS, _MOST_SLICES, _MOST_PODS = 4, 8, 8
_STANDARD = ("Resolved", "Admitted", "PodsReady", "Complete", "Failed", "Reconciling", "Stalled")


@click.command(short_help="Say what a job is doing, and why.")
@click.argument("name", type=JobName())
@click.option("--all", "whole", is_flag=True, help="Every attempt and pod, however many screens that takes.")
@output_option()
@cluster_options
def describe(name: str, whole: bool, output: str | None) -> None:
    """Show a job's reason, its place in the queue, its attempts, and each slice's pods."""

    async def work(client: AsyncClient) -> None:
        from slicewright.client import Forbidden, pods, survey

        job, session = await client.get(name), (await client.connect())[0]
        if output:
            terminal.dump(output, job.raw)
            return
        place = await survey.place_in_queue(session, job) if job.phase == "Queued" else ""
        try:
            members, unread = await pods.members(session, job), ""
        except Forbidden as error:
            members, unread = [], str(error)
        now = time.time()
        lines = [*_head(job, place, now), *_attempts(job, now, whole), *_slices(members, whole)]
        click.echo("\n".join([*lines, *(["", wrapped(field("Pods"), unread)] if unread else [])]))

    run(work)


def field(name: str) -> str:
    return click.style(f"{name:<10}", bold=True)


def hardware(given: Resolved) -> str:
    from slicewright.util.text import count

    unit = "chip" if given.topology else "GPU" if given.accelerator else "CPU"
    hosts = f"{given.hosts_per_slice} x {given.machine_type or given.accelerator}"
    size = f"{count(given.slices, 'slice')} ({given.topology}) of {hosts}" if given.topology else hosts
    chips = count(given.slices * given.hosts_per_slice * given.chips_per_host, unit)
    return ", ".join(filter(None, (size, chips, given.reservation or given.capacity, *given.zones)))


def _head(job: Job, place: str, now: float) -> Iterator[str]:
    from slicewright.util.text import count, excerpt
    from slicewright.util.times import seconds

    status, spec = job.status, job.raw["spec"]
    since = span(now - (seconds(status.record.phase_since) or job.created))
    reason = f" ({safe(job.reason)})" if job.reason not in ("", job.phase) else ""
    yield f"{field('Job')}{job.namespace}/{job.name}, submitted {span(now - job.created)} ago"
    yield f"{field('Status')}{painted(job.phase)}{reason} " + (f"{since} ago" if job.done else f"for {since}")
    stale = " The operator has not seen the last edit yet." if status.phase and not job.current else ""
    yield wrapped(field(""), job.message + stale)
    for each in status.conditions:
        if each.type not in _STANDARD and each.status == "True" and each.message not in job.message:
            yield wrapped(field("Note"), each.message)
    yield wrapped(field("Hardware"), hardware(status.resolved) if status.resolved else spec["accelerator"])
    if status.resolved:
        priority = f"priority {spec['priority']}" if spec.get("priority") else ""
        yield wrapped(field("Queue"), ", ".join(filter(None, (status.resolved.queue, priority, place))))
    yield wrapped(field("Image"), excerpt(spec["image"], 200))
    if command := [*spec.get("command", ()), *spec.get("args", ())]:
        yield wrapped(field("Command"), excerpt(safe(shlex.join(command)), 200))
    if status.failures or status.disruptions:
        allowed = spec.get("retry", {}).get("maxFailures", 0)
        setbacks = f"{count(status.failures, 'failure')} ({allowed} allowed), {count(status.disruptions, 'disruption')}"
        yield field("Setbacks") + setbacks


def _attempts(job: Job, now: float, whole: bool) -> Iterator[str]:
    attempts = job.status.attempts
    shown = attempts if whole else attempts[-_MOST_ATTEMPTS:]
    if shown:
        yield ""
        last = f"  the last {len(shown)} of {shown[-1].number}" if shown[0].number > 1 else ""
        yield click.style("Attempts", bold=True) + last
    for attempt in shown:
        yield _timeline(attempt, job, now)
        if attempt.outcome not in (None, "Succeeded") and attempt.message not in job.message:
            yield wrapped(" " * 7, attempt.message)


def _timeline(attempt: Attempt, job: Job, now: float) -> str:
    from slicewright.util.times import seconds

    milestones = (("queued", attempt.queued_at), ("starting", attempt.admitted_at), ("running", attempt.started_at))
    steps = [(word, seconds(moment)) for word, moment in milestones if moment]
    ends = [*(moment for _, moment in steps[1:]), seconds(attempt.ended_at) or now]
    parts = [f"{word} {span(end - start)}" for (word, start), end in zip(steps, ends, strict=True)]
    if attempt.outcome:
        code = f" (exit {attempt.exit_code})" if attempt.exit_code else ""
        parts.append(painted(attempt.outcome) + code)
    began = time.strftime("%H:%M" if now - steps[0][1] < 20 * 3600 else "%b %d", time.localtime(steps[0][1]))
    elsewhere = f", on {safe(attempt.hardware)}" if attempt.hardware != job.status.hardware else ""
    return f"  {f'#{attempt.number}':<4} {began}  {' > '.join(parts)}{elsewhere}"


def _state(pod: RankedPod) -> tuple[str, str]:
    """Returns the pod's phase, and a short reason for why the pod is waiting or has ended."""
    if not (view := pod.view):
        return "Unknown", ""
    if view.finished:
        return "Succeeded", ""  # even if a sidecar has yet to stop, or has failed
    if view.exit:
        return "Failed", "out of memory" if view.exit.reason == "OOMKilled" else f"exit {view.exit.code}"
    why = (
        view.waiting.reason
        if view.waiting
        else "Unschedulable"
        if view.unschedulable
        else view.disruption or view.reason
    )
    return "Stopping" if view.deleted and view.live else safe(view.phase), safe(why)


def _slices(members: list[RankedPod], whole: bool) -> Iterator[str]:
    groups: dict[str, list[RankedPod]] = defaultdict(list)
    for pod in members:
        groups["Head" if pod.rank is None else f"Slice {pod.slice}"].append(pod)
    states = {pod.uid: _state(pod) for pod in members}
    usual = next(iter(Counter(states.values()).most_common(1)), (None, 0))[0]
    # In a large job, the reader is looking for the pods whose state differs from the rest.
    few = whole or len(members) <= _MOST_PODS
    odd = [pod.uid for pod in members if few or states[pod.uid] != usual][: None if whole else _MOST_PODS]
    names = sorted(groups, key=lambda name: not any(pod.uid in odd for pod in groups[name]))
    shown = set(names[: None if whole else _MOST_SLICES])
    yield from [""] * bool(members)
    for name, pods in groups.items():
        if name not in shown:
            continue
        phases = Counter(states[pod.uid][0] for pod in pods)
        ranks = f", ranks {pods[0].rank}-{pods[-1].rank}" if not few and len(pods) > 1 else ""
        yield field(name) + ", ".join(f"{number} {painted(phase)}" for phase, number in phases.items()) + ranks
        rows: list[tuple[str, ...]] = [
            (str(max(pod.order, 0)), pod.name, *states[pod.uid], safe((pod.view and pod.view.node) or "-"))
            for pod in pods
            if pod.uid in odd
        ]
        if rows and sum(terminal.widths(rows)) + 10 > terminal.width():
            rows = [(rank, "", *rest) for rank, _, *rest in rows]  # `logs` takes the rank, so the name can go
        kept = [index for index, size in enumerate(terminal.widths(rows)) if size]
        cells = [[row[index] for index in kept] for row in rows]
        yield from ("  " + terminal.table_row(row, terminal.widths(cells), kept.index(2)) for row in cells)
    if len(groups) > len(shown):
        yield f"{field('')}and {len(groups) - len(shown)} more slices; --all shows them"
