"""Turns the `as` fields of a kubeconfig's user, which the client library ignores, into request headers."""

from typing import TypeIs
from urllib.parse import quote

from kubernetes.aio.config import ConfigException

from slicewright.util.objects import Json

type Headers = tuple[tuple[str, str], ...]  # a name may come several times


def impersonation(user: Json) -> Headers:
    """Raises ConfigException for what cannot be sent, since without it a request would have the wrong rights."""
    given = {field: value for field, value in user.items() if value not in (None, "", [], {})}
    headers = [
        (header, _text(given[field], field))
        for field, header in (("as", "Impersonate-User"), ("as-uid", "Impersonate-Uid"))
        if field in given
    ]
    headers += [("Impersonate-Group", group) for group in _texts(given.get("as-groups"), "as-groups")]
    extra = given.get("as-user-extra", {})
    if not isinstance(extra, dict):
        raise ConfigException("the kubeconfig's `as-user-extra` must map names to lists")
    for key, values in extra.items():
        header = "Impersonate-Extra-" + quote(_text(key, "as-user-extra"), safe="")
        headers += [(header, value) for value in _texts(values, f"as-user-extra.{key}")]
    if headers and "as" not in given:
        raise ConfigException("the kubeconfig's `as-uid`, `as-groups` and `as-user-extra` need a user in `as`")
    if "as" in given and not given["as"].strip():
        raise ConfigException("the kubeconfig's `as` is blank")
    return tuple(headers)


def _is_line(value: object) -> TypeIs[str]:
    return isinstance(value, str) and value.isprintable()


def _text(value: object, field: str) -> str:
    if not _is_line(value):
        raise ConfigException(f"the kubeconfig's `{field}` must be one line of text")
    return value


def _texts(values: object, field: str) -> list[str]:
    if not isinstance(values, list | None):
        raise ConfigException(f"the kubeconfig's `{field}` must be a list")
    return [_text(value, field) for value in values or ()]
