"""The flags that describe a job, shared by `submit` and `plan`, and the manifest that they make."""

import re
from collections.abc import Callable
from typing import Any

import click

from slicewright.cli.common import Duration, JobName, Problem

type Json = dict[str, Any]


def _accelerators(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[str]:
    from slicewright import catalog

    families = [catalog.short_name(each) for each in catalog.accelerators()]
    sized = (row["name"] for family in families if incomplete.startswith(family) for row in catalog.rows((family,)))
    return sorted({name for name in (*families, *sized) if name.startswith(incomplete)})


def _flag[F: Callable[..., Any]](*names: str, metavar: str = "NAME", text: str, **more: Any) -> Callable[[F], F]:
    return click.option(*names, metavar=metavar, help=text, **more)


_COUNT: Json = {"metavar": "N", "type": int}
_TIME: Json = {"metavar": "TIME", "type": Duration()}
_MANY: Json = {"multiple": True}
_FLAGS: tuple[Callable[[Any], Any], ...] = (
    click.argument("name", required=False, type=JobName()),
    click.argument("command", nargs=-1),
    _flag("-f", "--filename", "files", metavar="FILE", text="Jobs in YAML or JSON; a folder, or - for stdin.", **_MANY),
    _flag("-a", "--accelerator", text="Such as v6e-16 or h100-80gb-8.", shell_complete=_accelerators),
    _flag("--image", metavar="IMAGE", text="The image to run."),
    _flag("--source", metavar="DIR", text="Ship this folder (up to 1000 KiB in 500 files) and run in it."),
    _flag("--topology", metavar="SHAPE", text="The shape of each TPU slice, such as 4x4."),
    _flag("--slices", "--num-slices", "slices", text="TPU slices.", **_COUNT),
    _flag("--gpus-per-node", text="GPUs for each pod.", **_COUNT),
    _flag("--gpu-share", text="A MIG profile, time-sharing or mps."),
    _flag("--capacity", metavar="KIND", text="OnDemand, Spot, Reservation or FlexStart."),
    _flag("--reservation", text="A reservation's name or path."),
    _flag("--zone", "zones", metavar="ZONE", text="A zone to run in. Repeatable.", **_MANY),
    _flag("--fallback", "fallbacks", text="An accelerator or a capacity to try next. Repeatable.", **_MANY),
    _flag("--fallback-after", "fallback_after_seconds", text="How long to wait on each choice.", **_TIME),
    _flag("-e", "--env", metavar="NAME=VALUE", text="A variable. Repeatable.", **_MANY),
    _flag("--env-file", metavar="FILE", text="Variables from a .env file. Repeatable.", **_MANY),
    _flag("--env-from-secret", text="Variables from a Secret. Repeatable.", **_MANY),
    _flag("--cpu", metavar="AMOUNT", text="CPUs for each pod."),
    _flag("--memory", metavar="AMOUNT", text="Memory for each pod, such as 64Gi."),
    _flag("--mount", metavar="FROM:PATH[:ro]", text="A gs:// bucket or a claim's name. Repeatable.", **_MANY),
    _flag("--disk", metavar="SIZE:PATH[:retain]", text="A Hyperdisk for each pod. Repeatable.", **_MANY),
    click.option("--pathways", is_flag=True, help="Run under Pathways."),
    click.option("--headless", is_flag=True, default=None, help="Run only Pathways, for a client elsewhere."),
    _flag("--pathways-scratch", metavar="BUCKET", text="Its scratch folder, as gs://name/prefix. Required."),
    _flag("--elastic-slices", text="Slices that Pathways may do without.", **_COUNT),
    _flag("--service-account", "service_account_name", text="The pods' ServiceAccount."),
    _flag("--image-pull-secret", text="A Secret for pulling the image. Repeatable.", **_MANY),
    _flag("--node-selector", metavar="KEY=VALUE", text="A label that the nodes must have. Repeatable.", **_MANY),
    _flag("--grace-period", text="How long a pod gets to stop.", **_TIME),
    _flag("-l", "--label", "labels", metavar="KEY=VALUE", text="A label for the job. Repeatable.", **_MANY),
    _flag("--queue", text="A Kueue LocalQueue."),
    _flag("--priority", text="A Kueue WorkloadPriorityClass."),
    click.option("--suspend", is_flag=True, default=None, help="Create the job suspended."),
    _flag("--retries", "--max-restarts", "max_failures", text="Restarts after the job's own failures.", **_COUNT),
    _flag("--retry-on-exit-codes", "on_exit_codes", metavar="CODES", text="Only after these, such as 42,130-137."),
    _flag("--start-deadline", "start_deadline_seconds", text="How long the job may take to start.", **_TIME),
    _flag("--time-limit", "active_deadline_seconds", text="How long it may run.", **_TIME),
    _flag("--ttl", "ttl_seconds_after_finished", text="Remove its pods this long after the end.", **_TIME),
)


def job_flags[F: Callable[..., Any]](command: F) -> F:
    for flag in reversed(_FLAGS):
        command = flag(command)
    return command


def manifests(flags: Json, *, skip_others: bool = False) -> list[tuple[Json, Json | None]]:
    """Returns each job, with the ConfigMap of its source if it has one. Flags override what a file says."""
    from slicewright.api import kinds
    from slicewright.cli import files
    from slicewright.client.errors import InvalidJob
    from slicewright.client.manifest import checked

    flags = dict(flags)
    name, paths, folder = flags.pop("name"), flags.pop("files"), flags.pop("source")
    if not paths and not (name and flags["accelerator"] and flags["image"]):
        raise click.UsageError("Give a NAME with --accelerator and --image, or a file with -f.")
    jobs = files.jobs(paths, skip_others=skip_others) if paths else [kinds.JOB.new(name)]
    if name and len(jobs) > 1:
        raise click.UsageError(f"The name {name!r} cannot be given to {len(jobs)} jobs.")
    metadata = {"labels": _pairs(flags.pop("labels"), "--label")} | ({"name": name} if name else {})
    patch = {"metadata": metadata, "spec": _spec(flags)}
    try:
        jobs = [files.in_namespace(checked(_with_overrides(job, patch))) for job in jobs]
        if folder is None:
            return [(job, None) for job in jobs]
        from slicewright.client.source import pack

        source = pack(folder)
    except InvalidJob as error:
        raise Problem(error) from None
    if source.withheld:
        from slicewright.cli.terminal import safe
        from slicewright.util.text import listed

        click.echo(f"Left out, as secrets or links to elsewhere: {safe(listed(source.withheld))}", err=True)
    return [source.attach(job) for job in jobs]


def _with_overrides(job: Json, patch: Json) -> Json:
    from slicewright.util.merge import overlay

    result: Json = overlay(job, patch)
    if "command" in patch["spec"]:
        result["spec"].pop("args", None)  # they were for the file's command
    return result


def _spec(flags: Json) -> Json:
    from pydantic.alias_generators import to_camel

    from slicewright.cli import files

    variables = files.variables(flags.pop("env_file"), flags.pop("env"))
    codes, selector = flags.pop("on_exit_codes"), _pairs(flags.pop("node_selector"), "--node-selector")
    pod = {"nodeSelector": selector, "terminationGracePeriodSeconds": flags.pop("grace_period")}
    spec = {
        "command": _command(flags.pop("command")),
        "zones": [zone for each in flags.pop("zones") for zone in each.replace(",", " ").split()],
        "fallbacks": [_fallback(each) for each in flags.pop("fallbacks")],
        "env": [{"name": name, "value": _literal(value)} for name, value in variables.items()],
        "envFrom": [{"secretRef": {"name": name}} for name in flags.pop("env_from_secret")],
        "resources": {"requests": {"cpu": flags.pop("cpu"), "memory": flags.pop("memory")}},
        "imagePullSecrets": [{"name": name} for name in flags.pop("image_pull_secret")],
        "podTemplate": {"spec": pod},
        "volumes": [*map(_mount, flags.pop("mount")), *map(_disk, flags.pop("disk"))],
        "retry": {"maxFailures": flags.pop("max_failures"), "onExitCodes": _codes(codes) if codes else None},
    }
    settings = {"headless": "headless", "scratchLocation": "pathways_scratch", "elasticSlices": "elastic_slices"}
    pathways = _pruned({field: flags.pop(flag) for field, flag in settings.items()})
    chosen = {"pathways": pathways} if flags.pop("pathways") or pathways else {}
    return _pruned(spec | {to_camel(name): value for name, value in flags.items()}) | chosen


def _volume(text: str, form: str, modes: str) -> tuple[str, Json, str]:
    from slicewright.util.text import slug

    if not (match := re.fullmatch(rf"((?:gs://)?[^:]+):(/[^:]*)(?::({modes}))?", text.strip(), re.IGNORECASE)):
        raise click.UsageError(f"{text!r} is no volume. Write {form}.")
    return match[1], {"name": slug(match[2], 24) or "root", "mountPath": match[2]}, (match[3] or "").lower()


def _mount(text: str) -> Json:
    origin, volume, mode = _volume(text, "--mount gs://bucket:/data or --mount CLAIM:/data:ro", "ro|rw")
    kind = "bucket" if origin.lower().startswith("gs://") else "claimName"
    return volume | {kind: origin} | ({"readOnly": True} if mode == "ro" else {})


def _disk(text: str) -> Json:
    size, volume, mode = _volume(text, "--disk 500Gi:/scratch or --disk 500Gi:/state:retain", "retain")
    return volume | {"hyperdiskBalanced": {"size": size} | ({"retain": True} if mode else {})}


def _pruned(fields: Json) -> Json:
    inner = {key: _pruned(value) if isinstance(value, dict) else value for key, value in fields.items()}
    return {key: value for key, value in inner.items() if value not in (None, [], {})}


def _command(words: tuple[str, ...]) -> list[str]:
    if len(words) == 1 and " " in words[0].strip():
        raise click.UsageError(
            "The command is one word with spaces, and no shell is put around it. "
            "Drop the quotes, or write: -- bash -c '...'"
        )
    return list(words)


def _literal(value: str) -> str:
    """Escapes a variable's value, since the kubelet reads $$ as $, and $(NAME) as another variable."""
    return value.replace("$", "$$") if "$$" in value or "$(" in value else value


def _fallback(text: str) -> Json:
    from slicewright.api.hardware import Capacity

    is_capacity = re.sub(r"[-_ ]", "", text).lower() in {each.lower() for each in Capacity}
    return {"capacity" if is_capacity else "accelerator": text}


def _pairs(pairs: tuple[str, ...], flag: str) -> dict[str, str]:
    found = {}
    for pair in (pair for each in pairs for pair in each.split(",")):
        key, equals, value = pair.partition("=")
        if not equals or not key.strip():
            raise click.UsageError(f"{flag} takes KEY=VALUE, and not {pair!r}.")
        found[key.strip()] = value.strip()
    return found


def _codes(text: str) -> list[int]:
    codes: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,3})\s*(?:-\s*(\d{1,3})\s*)?", part)
        if not match or not (found := range(int(match[1]), int(match[2] or match[1]) + 1)):
            raise click.UsageError(f"--retry-on-exit-codes takes codes and ranges such as 42,130-137, not {text!r}.")
        codes.update(found)
    return sorted(codes)
