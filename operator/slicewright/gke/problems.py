"""Turns errors from Google's APIs into messages that give the cause and the remedy.

Google's own text is never quoted: it holds request ids and addresses, and would rewrite every job's status each time.
"""

import re
from dataclasses import dataclass

from google.api_core import exceptions
from google.auth import exceptions as auth

from slicewright.gke.target import Target
from slicewright.views.gke import GoogleProblem


@dataclass(frozen=True, slots=True)
class Call:
    api: str
    service: str
    permission: str
    role: str


GET_CLUSTER = Call("GKE", "container.googleapis.com", "container.clusters.get", "roles/container.clusterViewer")
LIST_MACHINE_TYPES = Call(
    "Compute Engine", "compute.googleapis.com", "compute.machineTypes.list", "roles/compute.viewer"
)
GET_POLICY = Call("Compute Engine", "compute.googleapis.com", "compute.resourcePolicies.get", "roles/compute.viewer")

# All of these but the first arrive as 403, and only the text or the reason tells them apart.
_NO_TOKEN = re.compile(r"getting metadata from plugin failed")  # how gRPC reports a failed token refresh
_RATE_LIMIT = re.compile(r"rate[ _]?limit[ _]?exceeded|quota[ _]?exceeded")
_API_OFF = re.compile(r"service_disabled|accessnotconfigured|has not been used in project")
_BILLING_OFF = re.compile(r"billing_disabled|requires billing")
_NARROW_SCOPES = re.compile(r"access_token_scope_insufficient|insufficient authentication scopes")
_DENIED = re.compile(r"permission[ _]?denied|required \S+ permission|\b403:? forbidden")


def explain(error: BaseException, call: Call, target: Target) -> GoogleProblem:
    if isinstance(error, exceptions.RetryError) and error.cause:
        error = error.cause
    text = f"{error} {getattr(error, 'reason', '')} {getattr(error, 'errors', '')}".lower()
    project = target.project

    no_token = auth.DefaultCredentialsError | auth.RefreshError | exceptions.Unauthorized
    if isinstance(error, no_token) or _NO_TOKEN.search(text):
        return GoogleProblem(
            cause="NoCredentials",
            message="The operator has no valid Google credentials. Turn on Workload Identity for the cluster and the "
            "operator's node pool, or outside GKE run: gcloud auth application-default login",
        )
    if isinstance(error, exceptions.TooManyRequests) or _RATE_LIMIT.search(text):
        return GoogleProblem(
            cause="RateLimited",
            message=f"Project {project} is over its rate limit for the {call.api} API. "
            f"The operator tries again by itself; if this lasts, raise the read quota of {call.service}.",
        )
    if _API_OFF.search(text):
        return GoogleProblem(
            cause="ApiDisabled",
            message=f"The {call.api} API is disabled in project {project}. "
            f"Enable it with: gcloud services enable {call.service} --project={project}",
        )
    if _BILLING_OFF.search(text):
        return GoogleProblem(
            cause="ApiDisabled",
            message=f"Billing is off in project {project}, so the {call.api} API refuses calls. "
            f"Turn it on with: gcloud billing projects link {project} --billing-account=ACCOUNT",
        )
    if _NARROW_SCOPES.search(text):
        return GoogleProblem(
            cause="PermissionDenied",
            message=f"The operator uses its node's credentials, whose access scopes exclude the {call.api} API. "
            f"Turn on Workload Identity for its node pool and grant it {call.role}.",
        )
    if isinstance(error, exceptions.Forbidden) or _DENIED.search(text):
        return GoogleProblem(
            cause="PermissionDenied",
            message=f"The operator lacks the permission {call.permission} in project {project}, which is part of "
            f"{call.role}. Grant it with: {_grant(call, project)}",
        )
    # GKE answers 400 for a location that does not exist.
    if isinstance(error, exceptions.NotFound) or (call is GET_CLUSTER and isinstance(error, exceptions.BadRequest)):
        return GoogleProblem(cause="ClusterNotFound", message=_not_found(call, target))
    return GoogleProblem(
        cause="Unavailable",
        message=f"The {call.api} API gave no usable answer. "
        f"The operator tries again by itself; if this lasts, check that it can reach {call.service}.",
    )


def _grant(call: Call, project: str) -> str:
    number = f"$(gcloud projects describe {project} --format='value(projectNumber)')"
    member = (
        f"principal://iam.googleapis.com/projects/{number}/locations/global/workloadIdentityPools/"
        f"{project}.svc.id.goog/subject/ns/slicewright-system/sa/slicewright"
    )
    return f'gcloud projects add-iam-policy-binding {project} --role={call.role} --member="{member}"'


def _not_found(call: Call, target: Target) -> str:
    if call is GET_POLICY:
        return (
            f"Compute Engine has no such policy in {target.region}. "
            f"List them with: gcloud compute resource-policies list --project={target.project}"
        )
    missing = f"cluster {target.path}" if call is GET_CLUSTER else f"project {target.project}"
    return (
        f"{call.api} has no {missing}. "
        f"Compare --gke-cluster with: gcloud container clusters list --project={target.project}"
    )
