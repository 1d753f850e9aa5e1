"""Specs drawn from the CRD's own schema, with enough real words in them to get past the first check."""

from hypothesis import strategies as st

from slicewright.api.crd import schema_of
from slicewright.api.spec import JobSpec

_TEXT = st.text(st.characters(codec="utf-8"), max_size=12)
_WORDS = {
    "accelerator": ["v6e-4", "V6E-16", "v6e", "h100-80gb-8", "h100-80gb", "n2-standard-32", "tpu-new", "l4-1"],
    "topology": ["2x2", "4 X 4", "", "0x0", "9999x9999x9999"],
    "capacity": ["spot", "OnDemand", "on demand"],
    "queue": ["slicewright-tpu-v6e-slice", "other"],
    "priority": ["high"],
    "name": ["main", "data", "a"],
    "mountPath": ["/data", "/dev/shm"],
    "bucket": ["gs://bucket/dir"],
    "size": ["100Gi"],
    "scratchLocation": ["gs://bucket/dir"],
}
_POD_FIELDS = (
    *("metadata", "spec", "labels", "annotations", "containers", "initContainers", "name", "env", "resources"),
    *("requests", "limits", "cpu", "google.com/tpu", "volumes", "volumeMounts", "tolerations", "key", "nodeSelector"),
    *("affinity", "nodeAffinity", "securityContext", "$patch", "restartPolicy", "resourceClaims", "hostNetwork"),
)
_LEAVES = st.none() | st.booleans() | st.integers(-2, 9) | st.sampled_from(["main", "delete", "replace", "1Gi"]) | _TEXT


def _maps(values):
    return st.dictionaries(st.sampled_from(_POD_FIELDS), values, max_size=3)


_ANY = st.recursive(_LEAVES, lambda inner: st.lists(inner, max_size=2) | _maps(inner), max_leaves=8)
_CONTAINERS = st.lists(_maps(_ANY).map(lambda container: {"name": "main"} | container), max_size=2)
_POD = _maps(_ANY) | st.fixed_dictionaries({"containers": _CONTAINERS})
_TEMPLATES = _maps(_ANY) | st.fixed_dictionaries({"spec": _POD}, optional={"metadata": _maps(_ANY)})


@st.composite
def _some_fields(draw, fields, required):
    chosen = {*required, *draw(st.lists(st.sampled_from(sorted(fields)), max_size=3))}
    return {name: draw(fields[name]) for name in sorted(chosen)}


def _values(schema, name=""):
    kind = schema.get("type")
    if name == "podTemplate":
        return _TEMPLATES
    if "enum" in schema:
        return st.sampled_from(schema["enum"])
    if "properties" in schema:
        fields = {key: _values(field, key) for key, field in schema["properties"].items()}
        return _some_fields(fields, schema.get("required", ()))
    if kind == "array":
        return st.lists(_values(schema["items"]), max_size=2)
    if kind == "integer":
        low, high = schema.get("minimum", -1), schema.get("maximum", 2**31)
        return st.sampled_from([low, min(low + 1, high), high])
    if kind == "boolean":
        return st.booleans()
    if kind == "string":
        words = st.sampled_from(_WORDS.get(name, ["word"]))
        return (
            words if "pattern" in schema or name == "capacity" else st.one_of(words, words, words, _TEXT.filter(bool))
        )
    return _maps(_ANY) if kind == "object" else _LEAVES


def specs():
    return st.one_of(
        *(
            _values(schema_of(JobSpec) | {"required": ["accelerator", "image", *also]})
            for also in ((), ("podTemplate",))
        )
    )
