"""The exceptions that the client raises. Each message gives the cause and the remedy."""


class SlicewrightError(Exception):
    """The base class of the client's errors. `status` is the API server's HTTP status, if it gave one."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Unreachable(SlicewrightError):
    """There is no kubeconfig, or the cluster does not answer. The call may be repeated."""


class Forbidden(SlicewrightError):
    """The credentials are refused, or lack a permission."""


class NotInstalled(SlicewrightError):
    """The cluster lacks the CRD for the requested kind."""


class InvalidJob(SlicewrightError, ValueError):
    """The job, or another argument, can never work as it is written."""


class JobExists(SlicewrightError):
    """A different job already has this name."""


class JobNotFound(SlicewrightError, LookupError):
    """There is no such job, or it was deleted during a wait."""


class NoLogs(SlicewrightError):
    """The pods that were asked for have not started, or are gone."""


class WaitTimeout(SlicewrightError, TimeoutError):
    """The wait timed out. The job itself is not affected."""
