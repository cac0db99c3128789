"""Typed settings that refuse unknown keys and explain a refusal in plain words."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from unskew.errors import ConfigError, suggest


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str) -> Self:
        """Validate `values`; `where` opens the message if that fails."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = " ".join(_explain(fault) for fault in error.errors())
            raise ConfigError(f"{where}: {faults}") from None

    def updated(self, values: Mapping[str, Any]) -> Self:
        """A copy with new values. A dot in a key reaches into a group: `weights.joint`."""
        return self.parse(with_dotted(self.model_dump(), values), "Settings")

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown setting {key!r}. {suggest(str(key), cls.model_fields)}")
        return values


def with_dotted(nested: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(nested)
    for key, value in values.items():
        first, dot, rest = key.partition(".")
        inner = merged.get(first)
        group = inner if isinstance(inner, Mapping) else {}
        merged[first] = with_dotted(group, {rest: value}) if dot else value
    return merged


def flattened(nested: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}.{inner}": leaf for inner, leaf in flattened(value).items()}
        else:
            flat[key] = value
    return flat


def _explain(fault: Mapping[str, Any]) -> str:
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] == "missing":
        return f"{key} is required."
    if fault["type"] == "value_error":
        return f"{key}: {fault['ctx']['error']}".removeprefix(": ")
    return f"{key} is {fault['input']!r}. {fault['msg']}.".strip()
