"""The base class and field types that the API's models share."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, WithJsonSchema
from pydantic.alias_generators import to_camel

from slicewright.util.objects import Json

DNS_LABEL = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"
DNS_NAME = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$"

# The CRD does not embed Kubernetes' own types: the pod schema alone would exceed client-side apply's size limit.
Opaque = Annotated[dict[str, Any], WithJsonSchema({"type": "object", "x-kubernetes-preserve-unknown-fields": True})]
Quantity = Annotated[Any, WithJsonSchema({"x-kubernetes-preserve-unknown-fields": True})]
Time = Annotated[str, WithJsonSchema({"type": "string", "format": "date-time"})]


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        use_attribute_docstrings=True,
        defer_build=True,
    )

    def dump(self) -> Json:
        return self.model_dump(mode="json", exclude_defaults=True)


def rules(*pairs: tuple[str, str]) -> Json:
    """Returns the schema entry for CEL rules and their messages. Add few: the API server runs them on every write."""
    return {"x-kubernetes-validations": [{"rule": rule, "message": message} for rule, message in pairs]}
