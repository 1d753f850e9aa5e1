"""Kubeflow Trainer, set up to turn a TrainJob into the same JobSet as the other contestants make."""

import shutil

import yaml

from slicewright.lab import addons, programs
from slicewright.lab.api import ApiError, wait_until
from slicewright.lab.processes import Process, reserve_port
from tests.bench.rig import plain_jobset

API = "trainer.kubeflow.org/v1alpha1"


def start(cluster, queue):
    program, lab = programs.trainer(), cluster.lab
    programs.install_go(program)
    base = program.folder / "manifests/base"
    addons.install_crds(cluster, addons.read_objects(*base.glob("crds/trainer.*.yaml")))
    holder = reserve_port()
    port = holder.getsockname()[1]
    for configuration in addons.read_objects(base / "webhook/manifests.yaml"):
        configuration["metadata"] = {"name": f"trainer-{configuration['metadata']['name']}"}
        for hook in configuration["webhooks"]:
            url = f"https://127.0.0.1:{port}{hook['clientConfig']['service']['path']}"
            hook["clientConfig"] = addons.client_config(lab, "jobset", "") | {"url": url}
        cluster.create(configuration)
    (config,) = addons.read_objects(base / "manager/controller_manager_config.yaml")
    config |= {
        "health": {"healthProbeBindAddress": "0"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": port},
        "leaderElection": config["leaderElection"] | {"leaderElect": False},
        "certManagement": {"enable": False},
        "clientConnection": {"qps": 500, "burst": 1000},
    }
    (lab.run / "trainer.yaml").write_text(yaml.safe_dump(config))
    shutil.copytree(lab.run / "webhook", lab.run / "k8s-webhook-server/serving-certs")
    env = {"KUBECONFIG": str(lab.kubeconfig), "TMPDIR": str(lab.run)}
    command = [program.binary, f"--config={lab.run / 'trainer.yaml'}"]
    process = cluster.plane.processes["trainer"] = Process(command, lab.log("trainer"), cwd=lab.run, env=env)
    process.start()

    def runtime_accepted():
        assert process.running, lab.tail("trainer")
        try:
            return cluster.create(_runtime(queue))
        except ApiError as error:
            assert error.status == 500, error

    wait_until(runtime_accepted, 60, "Trainer's webhook")
    holder.close()
    return process


def _runtime(queue):
    jobset = plain_jobset("runtime", queue)
    (job,) = jobset["spec"]["replicatedJobs"]
    job["name"] = job["template"]["spec"]["template"]["spec"]["containers"][0]["name"] = "node"
    job["template"]["metadata"] = {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}}
    template = {"metadata": {"labels": jobset["metadata"]["labels"]}, "spec": jobset["spec"]}
    spec = {"mlPolicy": {"numNodes": 4}, "template": template}
    return {"apiVersion": API, "kind": "ClusterTrainingRuntime", "metadata": {"name": "v6e-16"}, "spec": spec}


def train_job(name):
    # Suspended, as Kueue's own integration would have it.
    spec = {"runtimeRef": {"name": "v6e-16"}, "suspend": True}
    return {"apiVersion": API, "kind": "TrainJob", "metadata": {"name": name}, "spec": spec}
