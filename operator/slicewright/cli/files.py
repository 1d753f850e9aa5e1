"""Reads the files that users name: jobs, saved nodes and environment variables."""

import io
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson
import yaml
from yaml.composer import Composer, ComposerError

from slicewright.api import kinds
from slicewright.cli.common import Problem, given
from slicewright.client.errors import InvalidJob
from slicewright.client.manifest import checked, checked_name, nearest
from slicewright.util.objects import Json, compact, key_of
from slicewright.util.text import excerpt

MOST_JOB_BYTES = 8 * 2**20
MOST_NODE_BYTES = 128 * 2**20
MOST_ENV_BYTES = 256 * 2**10
_MOST_DEPTH = 64
_MOST_ALIASED = 200_000
_ITEM = "an item as JSON"  # no YAML tag has spaces


class _Loader(Composer, yaml.CSafeLoader):
    """Loads YAML with libyaml's parser. It limits depth and aliases and, like kubectl, rejects duplicate keys.

    Each of a List's items becomes JSON as soon as it is read, since YAML nodes take 30 times the size of their text.
    """

    def __init__(self, stream: bytes) -> None:
        yaml.CSafeLoader.__init__(self, stream)
        Composer.__init__(self)
        self._depth = self._nodes = self._aliased = 0
        self._sizes: dict[int, int] = {}
        self._in_items = False

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()
        before = self._nodes
        if self._depth > _MOST_DEPTH or self._aliased > _MOST_ALIASED:
            raise ComposerError(problem="it is nested too deeply or repeats too much", problem_mark=event.start_mark)
        if self._depth == 1:
            self._in_items = getattr(index, "value", None) == "items" and isinstance(event, yaml.SequenceStartEvent)
        self._depth += 1
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        self._nodes += 1
        if isinstance(event, yaml.AliasEvent):
            size = self._sizes.get(id(node), _MOST_ALIASED)
            self._nodes, self._aliased = self._nodes + size, self._aliased + size
        elif event.anchor:
            self._sizes[id(node)] = self._nodes - before
        if isinstance(event, yaml.MappingStartEvent):
            seen = set()
            for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
                if key.value in seen:
                    raise ComposerError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        if self._in_items and self._depth == 2:
            return yaml.ScalarNode(_ITEM, _as_json(self.construct_document(node)))
        return node


def _as_json(value: object) -> bytes:
    return compact(orjson.dumps(value, option=orjson.OPT_NON_STR_KEYS))


# Kubernetes has no dates: 2025-01-31 is text.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)
_Loader.add_constructor(_ITEM, lambda loader, node: node.value)


def _read(path: str, limit: int) -> bytes:
    try:
        if path == "-":
            data = sys.stdin.buffer.read(limit + 1)
        else:
            with Path(path).expanduser().open("rb") as file:
                data = file.read(limit + 1)
    except OSError as error:
        raise Problem(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > limit:
        raise Problem(f"{path} is larger than the limit of {limit // 1024} KiB.")
    return data


def objects(path: str, limit: int) -> Iterator[Json]:
    """Yields the Kubernetes objects in a YAML or JSON file, which may hold several documents or a List."""
    try:
        found = [each for document in yaml.load_all(_read(path, limit), _Loader) for each in _items(document)]
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        words = excerpt(error.problem or "").replace("character that cannot start any token", "a tab or a stray sign")
        raise Problem(f"{path} is not valid YAML: {line}{words}.") from None
    except yaml.YAMLError:
        raise Problem(f"{path} is not YAML: it is not text in UTF-8 or UTF-16. Save it as UTF-8.") from None
    except (TypeError, ValueError) as error:
        raise Problem(f"{path} holds a value that Kubernetes cannot store: {excerpt(str(error), 100)}.") from None
    for kind, encoded in found:
        item = orjson.loads(encoded)
        if not isinstance(item, dict) or not isinstance((item := kind | item).get("kind"), str):
            raise Problem(f"{path} is not a Kubernetes object in YAML: it needs apiVersion, kind and metadata.")
        yield item


def _items(document: Any) -> Iterator[tuple[Json, bytes]]:
    """Yields a document's objects as JSON, each with the kind that its List implies."""
    listing = isinstance(document, dict) and str(document.get("kind")).endswith("List")
    # The items of a NodeList from the API server carry no kind.
    kind = {"kind": document["kind"].removesuffix("List")} if listing else {}
    if not listing and isinstance(document, dict) and isinstance(document.get("items"), list):
        document["items"] = [orjson.loads(each) if isinstance(each, bytes) else each for each in document["items"]]
    items = (document.get("items") if listing else document) or []
    for item in items if isinstance(items, list) else [items]:
        yield kind, item if listing and isinstance(item, bytes) else _as_json(item)


def jobs(paths: tuple[str, ...], *, skip_others: bool = False) -> list[Json]:
    """Returns the jobs in the files, once all are validated. A folder stands for the YAML and JSON files in it."""
    found: dict[str, Json] = {}
    for path in (file for each in paths for file in _files(each)):
        for obj in objects(path, MOST_JOB_BYTES):
            if obj["kind"] != kinds.JOB.kind:
                if nearest(obj["kind"], [kinds.JOB.kind]) and not obj["kind"].startswith("Cron"):
                    raise Problem(f"{path}: kind {obj['kind']} is unknown; did you mean {kinds.JOB.kind}?")
                if skip_others:
                    continue
                raise Problem(f"{path} holds a {excerpt(obj['kind'], 60)}, which is no job. Use: kubectl apply -f")
            try:
                job = in_namespace(checked(obj))
            except InvalidJob as error:
                raise Problem(f"{path}: {error}") from None
            if found.setdefault(key_of(job), job) != job:
                raise Problem(f"{path}: two different jobs are called {job['metadata']['name']}. Rename one.")
    if not found:
        raise Problem(f"There is no {kinds.JOB.kind} in {', '.join(paths)}.")
    return list(found.values())


def _files(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    return [str(each) for each in sorted(Path(path).iterdir()) if each.suffix.lower() in (".yaml", ".yml", ".json")]


def in_namespace(job: Json, default: str = "") -> Json:
    """Returns the job with its namespace set: its own, or else the one from -n, or else `default`."""
    own, asked = job["metadata"].get("namespace"), given("namespace")
    if own and asked and own != asked:
        raise InvalidJob(f"The job is for namespace {own}, and -n says {asked}. Remove one of the two.")
    namespace = own or asked or default
    return (
        job | {"metadata": job["metadata"] | {"namespace": checked_name(namespace, "namespace")}} if namespace else job
    )


def nodes(path: str) -> Iterator[Json]:
    """Yields the saved objects one by one. Raises at the end if none of them was a node."""
    wrong, has_node = Problem(f"{path} is no list of nodes. Save one with: kubectl get nodes -o yaml"), False
    for each in objects(path, MOST_NODE_BYTES):
        if not isinstance(each.get("metadata"), dict) or "name" not in each["metadata"]:
            raise wrong
        has_node |= each["kind"] == kinds.NODE.kind
        yield each
    if not has_node:
        raise wrong


def variables(paths: tuple[str, ...], pairs: tuple[str, ...]) -> dict[str, str]:
    """Returns the variables from files and flags; later ones win. As in docker, a bare name takes the shell's value."""
    found: dict[str, str | None] = {}
    for path in paths:
        found |= _env_file(path)
    for pair in pairs:
        name, equals, text = pair.partition("=")
        found[name.strip()] = text if equals else None
    values = {}
    for name, value in found.items():
        if not re.fullmatch(r"[-.\w]+", name, re.ASCII):
            raise Problem(f"{excerpt(name, 60)!r} is no name for a variable. Write NAME=VALUE.")
        if value is None and name not in os.environ:
            raise Problem(f"The variable {name} has no value, and none in this shell. Write {name}=VALUE.")
        values[name] = os.environ[name] if value is None else value
    return values


def _env_file(path: str) -> dict[str, str | None]:
    from dotenv.parser import parse_stream

    try:
        text = _read(path, MOST_ENV_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Problem(f"{path} is not text in UTF-8. Save it as UTF-8.") from None
    entries = list(parse_stream(io.StringIO(text, newline=None)))
    if bad := next((each for each in entries if each.error), None):
        raise Problem(f"{path}: line {bad.original.line} is not NAME=VALUE.")
    return {each.key: each.value for each in entries if each.key}
