"""What a user says about another site's file, where it differs from the training file."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from unskew.config import Config
from unskew.io.conventions import Columns, Decimal, Sentinels
from unskew.io.header import Column
from unskew.io.threshold import as_text


def _pairs(option: Any) -> Any:
    """Accept `HERE=TRAINING` texts, or a mapping."""
    if isinstance(option, str):
        option = [option]
    if not isinstance(option, list | tuple):
        return option
    pairs = {}
    for entry in option:
        here, equals, in_training = str(entry).partition("=")
        if not equals:
            raise ValueError(
                f"cannot use {entry!r}. Write it like pulse=HR, with this file's first."
            )
        pairs[here.strip()] = in_training.strip()
    return pairs


class SiteOptions(Config):
    """The options of an external validation. What is not given is as in training."""

    label: Column | None = None
    positive: Annotated[str, BeforeValidator(as_text)] | None = None
    id: Column | None = None
    group: Column | None = None
    weight: Column | None = None
    rename: Annotated[dict[str, str], BeforeValidator(_pairs)] = Field({})
    """By each name in this file, the name in training."""
    drop: Columns = Field([])
    missing: Sentinels = Field({})
    decimal: Decimal | None = None
    force: bool = False
    recalibrate: bool = False
    seed: int = Field(0, ge=0, lt=2**63)
