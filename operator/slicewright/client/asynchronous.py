"""The asynchronous client, on which the blocking client and the command line are built."""

import asyncio
import builtins
import copy
import os
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from typing import Any, Self

from slicewright.api import kinds
from slicewright.api.spec import JobSpec
from slicewright.api.status import Phase
from slicewright.client import stored_source, submission
from slicewright.client.errors import JobNotFound, SlicewrightError, WaitTimeout
from slicewright.client.job import Job
from slicewright.client.logs import LogLine, Ranks, Reader
from slicewright.client.manifest import checked_name, checked_spec
from slicewright.client.session import DELETED, LISTED, Session
from slicewright.util.objects import Json


class AsyncClient:
    """Manages the jobs in one namespace, by default that of the kubeconfig's context or, inside a pod, the pod's own.

    A request is retried for `retry_seconds` after a transient failure. It is also safe to repeat any call.
    """

    def __init__(
        self,
        namespace: str | None = None,
        *,
        context: str | None = None,
        kubeconfig: str | os.PathLike[str] | None = None,
        retry_seconds: float = 30,
    ) -> None:
        self._namespace = checked_name(namespace, "namespace") if namespace else ""
        self._how = (context, os.fspath(kubeconfig or ""), retry_seconds)
        self._session: Session | None = None
        self._opening = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        if session := self._session:
            self._session = None
            await session.close()

    async def connect(self) -> tuple[Session, str]:
        """Returns the session and the namespace. The first call opens the connection."""
        async with self._opening:
            self._session = self._session or await Session.open(*self._how)
        return self._session, self._namespace or self._session.kube.namespace

    async def within(self, namespace: str) -> Self:
        """Returns a client for another namespace that shares this client's connection. Close only the original."""
        await self.connect()
        other = copy.copy(self)
        other._namespace = checked_name(namespace, "namespace") if namespace else self._namespace
        return other

    async def submit(
        self,
        /,
        name: str,
        spec: JobSpec | Mapping[str, Any] | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        source: str | os.PathLike[str] | None = None,
        replace: bool = False,
        **fields: Any,
    ) -> Job:
        """Creates the job, or returns it if it exists with the same spec. `fields` override the fields of `spec`.

        Raises JobExists if a different job has the name. `replace` deletes any job of that name, and so runs it again.
        Without `source`, the job gets a copy of any shipped code that `spec` names.
        """
        if isinstance(env := fields.get("env"), Mapping):
            fields["env"] = [{"name": key, "value": str(value)} for key, value in env.items()]
        given = spec.dump() if isinstance(spec, JobSpec) else dict(spec or {})
        known = JobSpec.model_fields
        given |= {(known[key].alias or key) if key in known else key: value for key, value in fields.items()}
        body = {"spec": checked_spec(given)}
        session, namespace = await self.connect()
        manifest, files = kinds.JOB.new(checked_name(name), namespace, labels=dict(labels or {})) | body, None
        if source is not None:
            from slicewright.client.source import pack

            manifest, files = (await asyncio.to_thread(pack, source)).attach(manifest)
        manifest, files = await stored_source.with_own_code(session, manifest, files)
        return (await submission.submit(session, manifest, files, replace=replace))[0]

    async def get(self, name: str) -> Job:
        session, namespace = await self.connect()
        if found := await session.get(kinds.JOB, namespace, checked_name(name)):
            return Job(found)
        raise _not_found(name, namespace)

    async def list(self, labels: str | Mapping[str, str] = "", *, all_namespaces: bool = False) -> builtins.list[Job]:
        """Returns the jobs that match `labels`, which is a selector in kubectl's syntax or a map of required labels."""
        session, namespace = await self.connect()
        listing = await session.listing(kinds.JOB, "" if all_namespaces else namespace, _selector(labels))
        return [Job(each) for each in listing["items"]]

    async def wait(
        self,
        name: str,
        *,
        until: Phase | str | None = None,
        timeout: float | None = None,
        on_change: Callable[[Job], object] | None = None,
    ) -> Job:
        """Returns the job once it has succeeded, failed or reached the phase `until`. Raises WaitTimeout on timeout."""
        session, namespace = await self.connect()
        phase, job = Phase(until.capitalize()) if until else None, None
        deadline = None if timeout is None else asyncio.get_running_loop().time() + timeout
        events = session.watch(kinds.JOB, namespace, fields=f"metadata.name={checked_name(name)}")
        async with aclosing(events):
            while True:
                try:
                    # The first read has no deadline, so that even the shortest timeout returns a finished job.
                    async with asyncio.timeout_at(deadline if job else None):
                        event, obj = await anext(events)
                except TimeoutError:
                    assert job
                    raise WaitTimeout(f"After {timeout:g} s the job {name} is {job.phase}. {job.message}") from None
                found: Json | None = next(iter(obj["items"]), None) if event == LISTED else obj
                if job and (not found or event == DELETED or Job(found).uid != job.uid):
                    raise JobNotFound(f"The job {name} was deleted while it was {job.phase}.")
                if not found:
                    raise _not_found(name, namespace)
                job = Job(found)
                if on_change:
                    on_change(job)
                if job.done or (job.current and job.phase == phase):
                    return job

    async def logs(
        self,
        name: str,
        *,
        rank: Ranks = None,
        follow: bool = False,
        container: str | None = None,
        tail: int | None = None,
    ) -> AsyncGenerator[LogLine]:
        """Yields the log of rank 0, or after a failure that of the pod which failed first.

        `rank` selects other ranks, or "all". `follow` waits for the pods and goes on over restarts until the job ends.
        """
        job = await self.get(name)
        reader = Reader((await self.connect())[0], job, rank, container, tail)
        async with aclosing(reader.follow() if follow and not job.done else reader.read()) as lines:
            async for line in lines:
                yield line

    async def suspend(self, name: str) -> Job:
        """Stops the job's pods and frees its hardware. A job that has ended stays as it is."""
        return await self._set_suspend(name, True)

    async def resume(self, name: str) -> Job:
        return await self._set_suspend(name, None)

    async def _set_suspend(self, name: str, value: bool | None) -> Job:
        session, namespace = await self.connect()
        checked_name(name)
        try:
            patch = {"spec": {"suspend": value}}
            return Job(await session.call(lambda kube: kube.patch(kinds.JOB, namespace, name, patch)))
        except SlicewrightError as error:
            if error.status == 404:
                await self.get(name)  # raises an error that says whether the job or its CRD is missing
            raise

    async def delete(self, name: str, *, wait: bool = False) -> bool:
        """Deletes the job and returns whether it existed. With `wait`, it returns only when the job's pods are gone."""
        session, namespace = await self.connect()
        return await submission.delete(session, namespace, checked_name(name), wait=wait)


def _not_found(name: str, namespace: str) -> JobNotFound:
    return JobNotFound(f"There is no job {name} in namespace {namespace}. See: slicewright list -A", 404)


def _selector(labels: str | Mapping[str, str]) -> str:
    if isinstance(labels, str):
        return labels
    for key, value in labels.items():
        if not set(f"{key}{value}").isdisjoint(",=!() "):
            raise ValueError(f"{key!r}: {value!r} cannot be a label.")
    return ",".join(f"{key}={value}" for key, value in labels.items())
