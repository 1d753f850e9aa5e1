"""Ships a small folder with a job as a ConfigMap. The kubelet lays out the files, so the image needs no tools."""

import base64
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pathspec import GitIgnoreSpec

from slicewright.api.source import VOLUME, Shipped, without_home
from slicewright.client.errors import InvalidJob
from slicewright.client.stored_source import config_map
from slicewright.util.merge import overlay
from slicewright.util.objects import Json, digest
from slicewright.util.text import listed

MOUNT_PATH = "/source"
MOST_BYTES = 1000 * 1024  # a ConfigMap holds 1 MiB
MOST_FILES = 500  # each is named in every pod's spec

_IGNORE_FILES = (".gitignore", ".slicewrightignore")
_CLUTTER = GitIgnoreSpec.from_lines(
    [".git", ".hg", ".svn", "__pycache__/", ".venv/", ".*_cache/", ".ipynb_checkpoints/", ".DS_Store", *_IGNORE_FILES]
)
_SECRETS = GitIgnoreSpec.from_lines(
    [
        *(".env", ".env.*", "*.env", ".envrc", ".netrc", ".pypirc", ".npmrc", ".git-credentials", ".boto", ".pgpass"),
        *(".ssh/", ".aws/", ".kube/", ".docker/", ".gnupg/", "**/.config/gcloud/", "kubeconfig", "*.kubeconfig"),
        *("*.pem", "*.key", "*.p12", "*.pfx", "*credentials*.json", "secrets.json", "secrets.y*ml", "secrets.toml"),
    ]
)
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:\s|\\n)+[A-Za-z0-9+/]{20}")

type _Rules = list[tuple[Path, GitIgnoreSpec]]


@dataclass
class Source:
    files: dict[str, tuple[bytes, bool]] = field(default_factory=dict)  # by path: content, and whether it is executable
    withheld: list[str] = field(default_factory=list)  # what looks secret, and links that lead elsewhere

    @property
    def size(self) -> int:
        return sum(len(content) for content, _ in self.files.values())

    def attach(self, job: Json) -> tuple[Json, Json]:
        """Returns the job, set to run in the folder, and the ConfigMap, whose name changes whenever a file does."""
        data, items = {}, []
        for number, (path, (content, executable)) in enumerate(sorted(self.files.items())):
            data[f"f{number}"] = base64.b64encode(content).decode()
            items.append({"key": f"f{number}", "path": path} | ({"mode": 0o755} if executable else {}))
        meta, spec = job["metadata"], job["spec"]
        code = Shipped(job=meta["name"], digest=digest(data), namespace=meta.get("namespace", ""))
        mount = {"name": VOLUME, "mountPath": MOUNT_PATH, "readOnly": True}
        pod = {
            "containers": [{"name": "main", "workingDir": MOUNT_PATH, "volumeMounts": [mount]}],
            "volumes": [{"name": VOLUME, "configMap": {"name": code.config_map, "items": items}}],
        }
        # The user's template is the base, since applying it as the patch would consume its delete directives.
        template = overlay(without_home(spec.get("podTemplate") or {}), {"spec": pod})
        return job | {"spec": spec | {"podTemplate": template}}, config_map(code, {"binaryData": data})


def pack(folder: str | os.PathLike[str]) -> Source:
    root, source = Path(folder).expanduser().resolve(), Source()
    if not root.is_dir():
        raise InvalidJob(f"The source {folder} is not a folder.")
    remedy = "List what the job does not need in .gitignore or .slicewrightignore, or build an image."
    try:
        for path in _walk(root, root, _inherited(root), source.withheld):
            name = path.relative_to(root).as_posix()
            if name.startswith("..") or not name.isprintable():
                raise InvalidJob(f"Kubernetes cannot mount a file called {name!r}. Rename it.")
            if len(source.files) == MOST_FILES:
                raise InvalidJob(f"The source {folder} has more than {MOST_FILES} files, the limit. {remedy}")
            if source.size + (stat := path.stat()).st_size > MOST_BYTES:
                sizes = {each: len(content) for each, (content, _) in source.files.items()} | {name: stat.st_size}
                largest = [f"{each} ({sizes[each] // 1024} KiB)" for each in sorted(sizes, key=lambda n: -sizes[n])[:3]]
                limit = f"{MOST_BYTES // 1024} KiB"
                raise InvalidJob(f"The source {folder} passes the limit of {limit} with {listed(largest)}. {remedy}")
            if _PRIVATE_KEY.search(content := path.read_bytes()):
                source.withheld.append(name)
            else:
                source.files[name] = content, bool(stat.st_mode & 0o100)
    except OSError as error:
        raise InvalidJob(f"Cannot read {error.filename}: {error.strerror}. {remedy}") from error
    if not source.files:
        raise InvalidJob(f"The source {folder} has no files, or none that is not ignored.")
    return source


def _rules(folder: Path) -> _Rules:
    texts = (file.read_text("utf-8-sig", "replace") for name in _IGNORE_FILES if (file := folder / name).is_file())
    try:
        return [(folder, GitIgnoreSpec.from_lines(text.splitlines())) for text in texts]
    except ValueError as error:
        raise InvalidJob(f"An ignore file in {folder} cannot be read ({error}). Correct that line.") from error


def _inherited(root: Path) -> _Rules:
    """Returns the ignore rules of the parent folders, up to the top of the Git repository."""
    top = next((each for each in (root, *root.parents) if (each / ".git").exists()), root)
    return [rule for folder in reversed(root.parents) if folder.is_relative_to(top) for rule in _rules(folder)]


def _ignored(path: Path, slash: str, rules: _Rules) -> bool:
    matches = (spec.check_file(path.relative_to(base).as_posix() + slash).include for base, spec in reversed(rules))
    return next((ignored for ignored in matches if ignored is not None), False)


def _walk(root: Path, folder: Path, rules: _Rules, withheld: list[str]) -> Iterator[Path]:
    rules = rules + _rules(folder)
    for path in sorted(folder.iterdir()):
        slash = "/" if path.is_dir() else ""
        name, target = path.relative_to(root).as_posix() + slash, Path(os.path.realpath(path))
        if _CLUTTER.match_file(name) or _ignored(path, slash, rules):
            continue
        inside = target.is_relative_to(root) and not (slash and path.is_symlink())
        real = target.relative_to(root).as_posix() + slash if inside else ""
        if not inside or _SECRETS.match_file(name.lower()) or _SECRETS.match_file(real) or _CLUTTER.match_file(real):
            withheld.append(name)
        elif slash:
            yield from _walk(root, path, rules, withheld)
        elif path.is_file():
            yield path
