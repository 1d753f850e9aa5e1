"""What every model of the API shares."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, WithJsonSchema
from pydantic.alias_generators import to_camel

from slicewright.util.objects import Json

DNS_LABEL = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"
DNS_NAME = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$"

# Kubernetes' own types are not copied into the CRD: the pod's schema alone would pass client-side apply's limit.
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
    """CEL rules with their messages. The API server runs them on every write, so they stay few."""
    return {"x-kubernetes-validations": [{"rule": rule, "message": message} for rule, message in pairs]}
