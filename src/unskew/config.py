"""Typed settings that refuse unknown keys and explain a refusal in plain words."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from unskew.errors import ConfigError, suggest


class Config(BaseModel):
    """Base class of all settings. They are immutable, finite, and have no unknown keys."""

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
        """Return a copy with new values. A dot in a key reaches into a group: `weights.joint`."""
        return self.parse(with_dotted(self.model_dump(), values), "Settings")

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        for key in values:
            if key not in cls.model_fields:
                raise ValueError(f"unknown setting {key!r}. {suggest(str(key), cls.model_fields)}")
        return values


def with_dotted(nested: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of `nested` with new values, whose keys may be dotted: `weights.joint`."""
    merged = dict(nested)
    for key, value in values.items():
        first, dot, rest = key.partition(".")
        if not dot:
            merged[key] = value
            continue
        group = merged.get(first)
        if not isinstance(group, Mapping):
            group = {}
        merged[first] = with_dotted(group, {rest: value})
    return merged


def flattened(nested: Mapping[str, Any]) -> dict[str, Any]:
    """Turn nested mappings into one whose keys are dotted."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}.{inner}": leaf for inner, leaf in flattened(value).items()}
        else:
            flat[key] = value
    return flat


def _explain(fault: Mapping[str, Any]) -> str:
    """Put one of pydantic's validation errors into a sentence."""
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] == "missing":
        return f"{key} is required."
    if fault["type"] == "value_error":
        return f"{key}: {fault['ctx']['error']}".removeprefix(": ")
    return f"{key} is {fault['input']!r}. {fault['msg']}.".strip()
