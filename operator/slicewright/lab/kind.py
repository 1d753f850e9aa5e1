"""Runs the lab on kind, where one real node runs Kueue, JobSet and the chart beside the simulated nodes."""

import json
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import yaml

from slicewright.lab import addons, pki, programs, standins
from slicewright.lab.api import Api, Connection, Object, wait_until
from slicewright.lab.errors import LabError
from slicewright.lab.fleet import Fleet
from slicewright.lab.layout import LabDir, write_atomically
from slicewright.lab.nodes import REAL
from slicewright.lab.plane import Options, clear, lab_ports, link_kubectl
from slicewright.lab.processes import Process
from slicewright.lab.provision import set_fleet
from slicewright.lab.tools import tool
from slicewright.util.objects import digest

CHECKOUT = Path(__file__).parents[3]
_CHART = CHECKOUT / "deploy" / "chart"
_RELEASE = "https://github.com/kubernetes-sigs/{name}/releases/download/{version}/manifests.yaml"
_TIMEOUT = "--timeout=10m"
_TAINT = {"key": REAL, "effect": "NoSchedule"}
# A pod that lands on a simulated node only seems to run.
_ON_THE_REAL_NODE = {"nodeSelector": {REAL: "true"}, "tolerations": [{"operator": "Exists"}]}
# Simulated nodes send no heartbeat, and kind's network would try to route to any node that has a pod range.
CONTROLLERS = "*,bootstrap-signer-controller,token-cleaner-controller,-node-lifecycle-controller,-node-ipam-controller"


def config() -> Object:
    rate = {"kube-api-qps": "500", "kube-api-burst": "1000"}
    plugins = {
        "disable-admission-plugins": "TaintNodesByCondition",
        "enable-admission-plugins": "NodeRestriction,ExtendedResourceToleration",
    }
    kubeadm = {
        "kind": "ClusterConfiguration",
        "apiServer": {"extraArgs": plugins},
        "controllerManager": {"extraArgs": rate | {"controllers": CONTROLLERS}},
        "scheduler": {"extraArgs": rate},
    }
    node = {
        "role": "control-plane",
        "image": f"kindest/node:v{programs.version('kubernetes')}",
        "labels": {REAL: "true"},
    }
    return {
        "apiVersion": "kind.x-k8s.io/v1alpha4",
        "kind": "Cluster",
        "networking": {"apiServerAddress": "127.0.0.1", "podSubnet": "10.244.0.0/16"},
        "kubeadmConfigPatches": [yaml.safe_dump(kubeadm)],
        "nodes": [node],
    }


def install(fleet: Fleet) -> None:
    if fleet.real_pools():
        raise LabError("Real nodes need the local back end. Leave out --backend kind.")
    if not shutil.which("docker"):
        raise LabError("The kind back end needs Docker. On Linux, the default back end needs none.")
    if not _CHART.exists():
        raise LabError("The kind back end builds the image and installs the chart, so run it from a checkout.")
    for name in ("kind", "helm", "kubectl"):
        tool(name)


def delete(lab: LabDir) -> bool:
    """Deletes the lab's kind cluster, whose container would outlive our processes. Returns whether there was one."""
    if not (lab.run / "kind.yaml").exists():
        return False
    command = [str(tool("kind")), "delete", "cluster", f"--name={_name(lab)}", f"--kubeconfig={_own_kubeconfig(lab)}"]
    with lab.log("kind").open("ab") as log:
        subprocess.run(command, stdout=log, stderr=log, check=False)
    return True


def _name(lab: LabDir) -> str:
    return f"slicewright-{digest(str(lab.root), 6)}"


def _own_kubeconfig(lab: LabDir) -> Path:
    return lab.run / "kind.kubeconfig"


class KindPlane:
    def __init__(self, lab: LabDir, options: Options) -> None:
        self.dir, self.options = lab, options
        self.processes: dict[str, Process] = {}
        self._ports: dict[str, socket.socket] = {}

    def start(self) -> None:
        lab = self.dir
        self.prepare()
        (lab.run / "kind.yaml").write_text(yaml.safe_dump(config()), encoding="utf-8")
        self._run(tool("kind"), "create", "cluster", f"--name={_name(lab)}", "--config", lab.run / "kind.yaml")
        self.connect()
        self.reserve_real_node()
        for name in ("jobset", "kueue"):
            self._kubectl("apply", "--server-side", "-f", _RELEASE.format(name=name, version=programs.version(name)))
            self._run_on_real_node(f"{name}-system")
            self._kubectl("rollout", "status", f"-n={name}-system", f"deployment/{name}-controller-manager", _TIMEOUT)
        self.furnish()

    def stop(self) -> None:
        for process in self.processes.values():
            process.kill()
        for holder in self._ports.values():
            holder.close()
        delete(self.dir)
        clear(self.dir)

    def start_operator(self, arguments: Sequence[str] = ()) -> None:
        name = _name(self.dir)
        self._run("docker", "build", f"--tag=slicewright:{name}", CHECKOUT)
        self._run(tool("kind"), "load", "docker-image", f"slicewright:{name}", f"--name={name}")
        values = {"image": {"tag": name, "pullPolicy": "Never"}, "extraArgs": list(arguments)}
        self._install_chart(values, "--wait", _TIMEOUT)

    def prepare(self) -> None:
        lab = self.dir
        delete(lab)
        clear(lab)
        lab.run.mkdir(mode=0o700, parents=True)
        lab.log("kind").parent.mkdir(exist_ok=True)
        for name in ("kind", "standins"):
            lab.log(name).unlink(missing_ok=True)
        pki.write_keys(lab.run)  # the stand-ins' log server needs them to start
        self._ports = lab_ports(lab, ("gke", "compute"))
        link_kubectl(lab, tool("kubectl"))

    def connect(self) -> None:
        """Writes a kubeconfig with a token, since the lab's clients cannot use the certificate that kind provides."""
        account = "--serviceaccount=kube-system:lab-admin"
        self._kubectl("create", "serviceaccount", "lab-admin", "-n=kube-system")
        self._kubectl("create", "clusterrolebinding", "lab-admin", "--clusterrole=cluster-admin", account)
        token = self._kubectl("create", "token", "lab-admin", "-n=kube-system", "--duration=8760h").strip()
        kubeconfig = yaml.safe_load(_own_kubeconfig(self.dir).read_bytes())
        kubeconfig["users"][0]["user"] = {"token": token}
        write_atomically(self.dir.kubeconfig, yaml.safe_dump(kubeconfig))
        self.api = Api(Connection.load(self.dir.kubeconfig))

    def reserve_real_node(self) -> None:
        for namespace in ("kube-system", "local-path-storage"):
            self._run_on_real_node(namespace)
        (node,) = self.api.list("Node", labels=REAL)
        spec = {"taints": [_TAINT], "podCIDR": "10.244.0.0/24", "podCIDRs": ["10.244.0.0/24"]}
        self.api.patch("Node", node["metadata"]["name"], {"spec": spec})

    def furnish(self) -> None:
        """Installs the chart with no replicas yet, starts the stand-ins, and creates the simulated nodes."""
        lab = self.dir
        addons.install_crds(self.api, addons.gke_crds())
        self._install_chart({"replicas": 0})
        addons.install_operator_identity(self.api, lab)
        command = [sys.executable, "-m", standins.__name__, str(lab.root), str(self.options.pod_seconds)]
        process = self.processes["standins"] = Process(command, lab.log("standins"), cwd=lab.run)
        process.start()
        set_fleet(self.api, lab, self.options.fleet)
        wait_until(lambda: standins.READY in process.output() or not process.running, 180, "the stand-ins")
        if not process.running:
            raise LabError(f"The stand-ins exited. The end of {process.log}:\n{lab.tail('standins')}")

    def _run_on_real_node(self, namespace: str) -> None:
        for kind in ("Deployment", "DaemonSet"):
            for each in self.api.list(kind, namespace):
                patch = {"spec": {"template": {"spec": _ON_THE_REAL_NODE}}}
                self.api.patch(kind, each["metadata"]["name"], patch, namespace)

    def _install_chart(self, values: Object, *flags: str) -> None:
        path = self.dir.run / "values.json"
        path.write_text(json.dumps(values | _ON_THE_REAL_NODE), encoding="utf-8")
        where = ("--namespace", addons.OPERATOR_NAMESPACE, "--create-namespace")
        self._run(tool("helm"), "upgrade", "--install", "slicewright", _CHART, *where, "--values", path, *flags)

    def _kubectl(self, *arguments: str) -> str:
        return self._run(self.dir.kubectl, *arguments)

    def _run(self, *command: str | Path) -> str:
        # The user's own kubeconfig is never used, since kind would add its cluster to it.
        env = os.environ | {"KUBECONFIG": str(_own_kubeconfig(self.dir))}
        with self.dir.log("kind").open("ab") as log:
            done = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=log, text=True, check=False)
        if done.returncode:
            what = f"{Path(command[0]).name} {command[1]}"
            raise LabError(f"`{what}` failed. The end of {self.dir.log('kind')}:\n{self.dir.tail('kind')}")
        return done.stdout
