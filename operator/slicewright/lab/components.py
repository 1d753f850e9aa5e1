"""Configures each control-plane program to run on loopback, without leader election and with a high client rate."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from slicewright.lab.api import Object
from slicewright.lab.layout import LabDir
from slicewright.lab.real.addresses import SERVICES

NODE_TUNNEL = "nodes.sock"
"""This path is relative to the run folder, since a socket's path may have only about 100 characters."""

_CONTROLLERS = (
    "clusterrole-aggregation-controller",
    "daemonset-controller",
    "ephemeral-volume-controller",
    "garbage-collector-controller",
    "job-controller",
    "namespace-controller",
    "persistentvolume-binder-controller",
    "persistentvolume-protection-controller",
    "persistentvolumeclaim-protection-controller",
    "pod-garbage-collector-controller",
    "resourceclaim-controller",
    "resourcequota-controller",
    "serviceaccount-controller",
    "taint-eviction-controller",
    "ttl-after-finished-controller",
)
# Real pods need their host names and the cluster's certificate. A lab with only simulated pods skips those writes.
_FOR_REAL_NODES = ("endpointslice-controller", "root-ca-certificate-publisher-controller")
_RATE = {"qps": 500, "burst": 1000}


def etcd(lab: LabDir) -> list[str]:
    client, peer = (f"http://127.0.0.1:{lab.port(name)}" for name in ("etcd", "etcd-peer"))
    return [
        f"--data-dir={lab.run / 'etcd'}",
        f"--listen-client-urls={client}",
        f"--advertise-client-urls={client}",
        f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}",
        f"--initial-cluster=default={peer}",
        "--unsafe-no-fsync",
        # Even a single member waits for one election.
        "--heartbeat-interval=20",
        "--election-timeout=200",
    ]


def apiserver(lab: LabDir) -> list[str]:
    # Whatever address a Node, Pod or Service claims, the API server dials only the stand-ins' socket for it.
    tunnel = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": NODE_TUNNEL}}}
    egress = {
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": tunnel}],
    }
    return [
        f"--etcd-servers=http://127.0.0.1:{lab.port('etcd')}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={lab.port('apiserver')}",
        "--endpoint-reconciler-type=none",
        f"--egress-selector-config-file={_write(lab, 'egress', egress)}",
        "--kubelet-preferred-address-types=InternalIP",
        f"--tls-cert-file={lab.run / 'tls.crt'}",
        f"--tls-private-key-file={lab.run / 'tls.key'}",
        f"--token-auth-file={lab.run / 'tokens.csv'}",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--service-account-key-file={lab.run / 'tls.key'}",
        f"--service-account-signing-key-file={lab.run / 'tls.key'}",
        f"--service-cluster-ip-range={SERVICES}",
        "--allow-privileged",
        # Streaming lists need progress reports that etcd 3.4.16 lacks: a watch with no version would time out.
        "--feature-gates=WatchList=false",
        "--disable-admission-plugins=TaintNodesByCondition",
        "--enable-admission-plugins=ExtendedResourceToleration",
        "--delete-collection-workers=8",
    ]


def scheduler(lab: LabDir) -> list[str]:
    return [
        f"--kubeconfig={lab.kubeconfig}",
        "--secure-port=0",
        "--leader-elect=false",
        f"--kube-api-qps={_RATE['qps']}",
        f"--kube-api-burst={_RATE['burst']}",
    ]


def controller_manager(lab: LabDir, *, real_nodes: bool) -> list[str]:
    controllers = _CONTROLLERS + (_FOR_REAL_NODES if real_nodes else ())
    return [*scheduler(lab), f"--controllers={','.join(controllers)}", f"--root-ca-file={lab.run / 'ca.crt'}"]


def jobset(lab: LabDir, overrides: Mapping[str, Any]) -> list[str]:
    config = {"apiVersion": "config.jobset.x-k8s.io/v1alpha1", "internalCertManagement": {"enable": False}}
    return _manager(lab, "jobset", config, overrides)


def kueue(lab: LabDir, overrides: Mapping[str, Any]) -> list[str]:
    # Its certificate management stays on: without it, Kueue insists on a folder under /etc.
    config = {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "namespace": "kueue-system",
        "integrations": {"frameworks": ["jobset.x-k8s.io/jobset"]},
        "featureGates": {"VisibilityOnDemand": False},
    }
    return _manager(lab, "kueue", config, overrides)


def _manager(lab: LabDir, name: str, config: Object, overrides: Mapping[str, Any]) -> list[str]:
    common = {
        "kind": "Configuration",
        "leaderElection": {"leaderElect": False},
        "webhook": {"host": "127.0.0.1", "port": lab.port(name), "certDir": str(lab.run / "webhook")},
        "health": {"healthProbeBindAddress": f"127.0.0.1:{lab.port(f'{name}-health')}"},
        "metrics": {"bindAddress": "0"},
        "clientConnection": _RATE,
    }
    path = _write(lab, name, _merged(common | config, overrides))
    return [f"--kubeconfig={lab.kubeconfig}", f"--config={path}", "--zap-log-level=info"]


def _merged(base: Object, overrides: Mapping[str, Any]) -> Object:
    return base | {
        key: _merged(base[key], value) if isinstance(base.get(key), dict) else value for key, value in overrides.items()
    }


def _write(lab: LabDir, name: str, config: Object) -> Path:
    path = lab.run / f"{name}.yaml"
    path.write_text(yaml.safe_dump(config), encoding="utf-8")
    return path
