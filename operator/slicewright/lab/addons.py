"""The objects that the lab installs: CRDs, webhooks pointed at loopback, and the operator's identity."""

import base64
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import yaml

from slicewright.lab.api import Api, Object, condition, in_parallel, wait_until
from slicewright.lab.layout import LabDir, write_atomically
from slicewright.lab.programs import GoProgram

OPERATOR_NAMESPACE = "slicewright-system"
RBAC = Path(__file__).with_name("rbac.yaml")
_CONVERTED = ("workloads", "clusterqueues", "localqueues", "cohorts", "multikueueclusters")
_KUEUE_HOOKS = ("clusterqueues", "resourceflavors", "workloads", "cohorts", "jobsets")
_YEAR = 365 * 24 * 3600


def read_objects(*paths: Path) -> list[Object]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return [obj for path in paths for obj in yaml.load_all(path.read_bytes(), loader) if obj]


def client_config(lab: LabDir, program: str, path: str) -> Object:
    return {"url": f"https://127.0.0.1:{lab.port(program)}{path}", "caBundle": _encoded(lab.run / "ca.crt")}


def gke_crds() -> list[Object]:
    """Returns minimal CRDs for the kinds that a GKE cluster provides. They accept any fields."""
    return [
        _open_crd("autoscaling.x-k8s.io", "v1", "ProvisioningRequest", "Namespaced"),
        _open_crd("networking.gke.io", "v1", "Network", "Cluster"),
        _open_crd("networking.gke.io", "v1", "GKENetworkParamSet", "Cluster"),
        _open_crd("resource.nvidia.com", "v1beta1", "ComputeDomain", "Namespaced"),
    ]


def module_crds(lab: LabDir, program: GoProgram) -> list[Object]:
    crds = read_objects(*sorted((program.folder / "config/components/crd/bases").glob("*.yaml")))
    for crd in crds:
        if crd["spec"]["names"]["plural"] in _CONVERTED:
            webhook = {"conversionReviewVersions": ["v1"], "clientConfig": client_config(lab, program.name, "/convert")}
            crd["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
    return crds


def webhooks(lab: LabDir, program: GoProgram) -> list[Object]:
    configurations = read_objects(program.folder / "config/components/webhook/manifests.yaml")
    for configuration in configurations:
        configuration["metadata"] = {"name": f"{program.name}-{configuration['metadata']['name']}"}
        if program.name == "kueue":
            configuration["webhooks"] = [
                hook for hook in configuration["webhooks"] if hook["rules"][0]["resources"][0] in _KUEUE_HOOKS
            ]
        for hook in configuration["webhooks"]:
            hook["clientConfig"] = client_config(lab, program.name, hook["clientConfig"]["service"]["path"])
            if hook["rules"][0]["resources"] == ["pods"]:
                only_its_own = {"key": "jobset.sigs.k8s.io/jobset-name", "operator": "Exists"}
                hook["objectSelector"] = {"matchExpressions": [only_its_own]}
    return configurations


def kueue_secret(lab: LabDir) -> list[Object]:
    return [
        {"kind": "Namespace", "metadata": {"name": "kueue-system"}},
        {
            "kind": "Secret",
            "metadata": {"name": "kueue-webhook-server-cert", "namespace": "kueue-system"},
            "data": {name: _encoded(lab.run / name) for name in ("ca.crt", "ca.key", "tls.crt", "tls.key")},
        },
    ]


def install_crds(api: Api, crds: Iterable[Object]) -> None:
    """Installs the CRDs, and returns when the API server serves every kind."""

    def install(crd: Object) -> None:
        name, kind = crd["metadata"]["name"], crd["spec"]["names"]["kind"]
        # Creating is several times quicker than a server-side apply of a megabyte of schema.
        if api.find(crd["kind"], name):
            api.apply(crd)
        else:
            api.create(crd)
        wait_until(lambda: api.serves(kind), 60, f"the kind {kind}", 0.1)
        wait_until(lambda: condition(api.get(crd["kind"], name), "Established").get("status") == "True", 60, name)

    in_parallel(install, crds)


def install_operator_identity(api: Api, lab: LabDir) -> None:
    """Gives the operator a real ServiceAccount token, so that a permission missing from its roles fails here too."""
    for obj in sorted(read_objects(RBAC), key=lambda obj: obj["kind"] != "Namespace"):
        api.apply(obj)
    path = api.path("ServiceAccount", "slicewright", OPERATOR_NAMESPACE)
    token = api.request("POST", f"{path}/token", {"spec": {"expirationSeconds": _YEAR}})["status"]["token"]
    write_atomically(lab.operator_kubeconfig, replace(api.connection, token=token).kubeconfig(OPERATOR_NAMESPACE))


def _encoded(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode()


def _open_crd(group: str, version: str, kind: str, scope: str) -> Object:
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [
                {"name": version, "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
            ],
        },
    }
