"""Implements `lab up` and `lab down`. A detached process owns the lab, and all the others end when it does."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import FrameType

import psutil
from filelock import FileLock, Timeout

from slicewright.lab import kind, programs
from slicewright.lab.errors import LabError
from slicewright.lab.fleet import Fleet, parse_fleet
from slicewright.lab.layout import LabDir, read_json, write_atomically
from slicewright.lab.plane import ControlPlane, Options, clear, gke_arguments, install

_READY = "ready"
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def up(lab: LabDir, fleet: Fleet, *, pod_seconds: float, operator: bool, gke: bool, on_kind: bool = False) -> None:
    """Starts the lab and returns when it is ready. If that fails or is interrupted, nothing is left running."""
    try:
        lab.log("supervisor").parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise LabError(f"Cannot use {lab.root} for the lab: {error.strerror}. Choose another --dir.") from None
    if lab.kubeconfig.exists() and not lab.run.exists():
        raise LabError(f"{lab.kubeconfig} is not a lab's, and would be overwritten. Choose another --dir.")
    if on_kind:
        kind.install(fleet)
    else:
        install(fleet)
    request = {"fleet": fleet.to_data(), "pod_seconds": pod_seconds, "operator": operator, "gke": gke, "kind": on_kind}
    with lab.log("supervisor").open("ab") as log:
        child = subprocess.Popen(
            [sys.executable, "-m", __name__, str(lab.root)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd=lab.log("supervisor").parent,
            env=os.environ | {"SLICEWRIGHT_CACHE": str(programs.cache_dir())},
            text=True,
            start_new_session=True,
        )
    assert child.stdin and child.stdout
    try:
        with child.stdin:
            json.dump(request, child.stdin)
        with child.stdout:
            answer = child.stdout.readline()
            if answer.strip() != _READY:
                raise LabError((answer + child.stdout.read()).strip() or lab.tail("supervisor"))
    except BaseException:
        child.terminate()
        child.wait()
        raise


def down(lab: LabDir) -> bool:
    """Returns whether a lab was running."""
    supervisor, orphan = _supervisor(lab), False
    if supervisor:
        with suppress(psutil.NoSuchProcess):
            everything = [supervisor, *supervisor.children(recursive=True)]
            supervisor.terminate()
            if not _ended(everything, 15):
                supervisor.kill()
                _ended(everything, 15)
    if lab.lock.exists():
        with suppress(Timeout), FileLock(lab.lock, timeout=0):
            orphan = kind.delete(lab)
            clear(lab)
    return supervisor is not None or orphan


def _ended(processes: list[psutil.Process], timeout: float) -> bool:
    # psutil.wait_procs would wait for a zombie, which a container without an init process never reaps.
    deadline = time.monotonic() + timeout
    while any(map(_alive, processes)):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _supervisor(lab: LabDir) -> psutil.Process | None:
    try:
        process = psutil.Process(read_json(lab.supervisor)["pid"])
        # The pid may have been reused by another process.
        return process if process.cmdline()[-2:] == ["slicewright.lab.supervisor", str(lab.root)] else None
    except KeyError, NotADirectoryError, psutil.Error:
        return None


def _stop(_number: int, _frame: FrameType | None) -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise SystemExit


def _supervise(lab: LabDir) -> None:
    request = json.load(sys.stdin)
    options = Options(fleet=parse_fleet(request["fleet"]), pod_seconds=request["pod_seconds"])
    plane = kind.KindPlane(lab, options) if request["kind"] else ControlPlane(lab, options)
    try:
        write_atomically(lab.supervisor, json.dumps({"pid": psutil.Process().pid}))
        plane.start()
        arguments = gke_arguments(lab) if request["gke"] else []
        if request["operator"]:
            plane.start_operator(arguments)
        # If `up` was killed in the meantime, this print fails, which ends the lab.
        print(_READY, flush=True)
        while lab.run.exists():
            for name, process in plane.processes.items():
                if not process.running:
                    print(f"{name} exited with {process.exit_code}; starting it again.", file=sys.stderr, flush=True)
                    process.start()
            time.sleep(2)
    finally:
        plane.stop()
        lab.supervisor.unlink(missing_ok=True)


def _main(lab: LabDir) -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, _stop)
    try:
        with FileLock(lab.lock, timeout=0):
            _supervise(lab)
    except Timeout:
        print(f"A lab is already up in {lab.root}. Stop it with `slicewright lab down`, or choose another --dir.")
    except LabError as error:
        print(error)


if __name__ == "__main__":
    _main(LabDir(Path(sys.argv[1])))
