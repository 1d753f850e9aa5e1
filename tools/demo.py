"""`make demo`: starts a lab, runs the example jobs to their end, and takes the lab down."""

import json
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from slicewright.lab.real import probe

EXAMPLES = [f"docs/examples/{name}.yaml" for name in ("tpu", "multi-slice", "cubes", "fallbacks")]
REAL_EXAMPLE = "docs/examples/real-program.yaml"
LONGEST = 300
NEXT = """
To keep a lab running:
  source .venv/bin/activate
  slicewright lab up --dir .lab
  export KUBECONFIG=$PWD/.lab/kubeconfig PATH=$PWD/.lab/bin:$PATH
  kubectl apply -f docs/examples/tpu.yaml && kubectl get ajob --watch
  slicewright lab down --dir .lab"""


def follow(kubectl: list[str]) -> bool:
    """Prints each change of each job. Returns whether all succeeded."""
    began, shown = time.monotonic(), {}
    while time.monotonic() - began < LONGEST:
        jobs = json.loads(subprocess.check_output([*kubectl, "get", "ajob", "-o", "json"]))["items"]
        for job in jobs:
            name, status = job["metadata"]["name"], job["status"]
            if "phase" in status and shown.get(name) != (state := (status["phase"], status["reason"])):
                shown[name] = state
                print(f"{time.monotonic() - began:4.0f}s  {name:<11} {state[0]:<10} {status['message']}", flush=True)
        phases = {job["status"].get("phase") for job in jobs}
        if phases <= {"Succeeded", "Failed"}:
            return phases == {"Succeeded"}
        time.sleep(0.3)
    return False


def main() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    slicewright = [sys.executable, "-m", "slicewright"]
    lab = [*slicewright, "lab"]
    if obstacle := probe.obstacle():
        print(f"{obstacle}\nThe demo goes on with simulated nodes only.\n")
    real_nodes, examples = (0, EXAMPLES) if obstacle else (2, [*EXAMPLES, REAL_EXAMPLE])
    with tempfile.TemporaryDirectory(prefix="slicewright-demo-") as folder:
        kubectl = [f"{folder}/bin/kubectl", f"--kubeconfig={folder}/kubeconfig", f"--cache-dir={folder}/cache"]
        try:
            print("Starting a real control plane with Kueue, JobSet, the operator and nodes...", flush=True)
            up = [*lab, "up", "--dir", folder, "--pod-seconds=5", f"--real-nodes={real_nodes}"]
            subprocess.run(up, check=True, stdout=subprocess.DEVNULL)
            files = (f"--filename={Path(__file__).parent.parent / name}" for name in examples)
            subprocess.run([*kubectl, "apply", *files], check=True)
            succeeded = follow(kubectl)
            print(flush=True)
            subprocess.run([*kubectl, "get", "ajob"], check=True)
            if real_nodes:
                print("\nThe job greet ran in real containers. `slicewright logs greet --all` says:", flush=True)
                subprocess.run([*slicewright, "logs", "greet", "--all", kubectl[1]], check=True)
        except KeyboardInterrupt, subprocess.CalledProcessError:
            return 1
        finally:
            subprocess.run([*lab, "down", "--dir", folder], check=False, stdout=subprocess.DEVNULL)
    print(NEXT)
    return 0 if succeeded else 1


if __name__ == "__main__":
    sys.exit(main())
