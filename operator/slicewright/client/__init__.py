"""The Python client. The top-level package exports the same names: `from slicewright import Client`."""

from slicewright.api.spec import JobSpec
from slicewright.api.status import JobStatus, Phase
from slicewright.client.asynchronous import AsyncClient
from slicewright.client.blocking import Client
from slicewright.client.errors import (
    Forbidden,
    InvalidJob,
    JobExists,
    JobNotFound,
    NoLogs,
    NotInstalled,
    SlicewrightError,
    Unreachable,
    WaitTimeout,
)
from slicewright.client.job import Job
from slicewright.client.logs import LogLine

__all__ = [
    "AsyncClient",
    "Client",
    "Forbidden",
    "InvalidJob",
    "Job",
    "JobExists",
    "JobNotFound",
    "JobSpec",
    "JobStatus",
    "LogLine",
    "NoLogs",
    "NotInstalled",
    "Phase",
    "SlicewrightError",
    "Unreachable",
    "WaitTimeout",
]
