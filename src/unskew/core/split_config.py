"""The `split` section of an experiment: how its rows are divided."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from unskew.config import Config
from unskew.errors import ConfigError

_TOLERANCE = 1e-9
"""Allows for rounding in a sum of shares."""


class SplitStrategy(NamedTuple):
    """The fields of a SplitConfig that decide which rows go where, apart from the shares."""

    by: str
    stable: bool
    test_from: str | None = None


class SplitConfig(Config):
    """Shares of the rows. With a random sample, they are shares of that."""

    by: Literal["random", "time", "last", "group", "published", "thinning", "entries"] = "random"
    """By time, the latest rows test; by group, whole users or groups do. By `last`, each user's
    last row tests and the one before validates, whatever the shares. `published` keeps the
    publisher's test part. For counts, `thinning` divides each count, `entries` hides zeros and
    non-zeros alike, and `random` hides only non-zeros.
    """
    test_from: Annotated[str, BeforeValidator(str)] | None = None
    """For a log that is split by time: the date or time of its first test row."""
    stable: bool | None = None
    """Whether a row keeps its part as the data grows. By default, a user's own files do."""
    protocol: Literal["A", "B"] = "A"
    """A splits a random sample. Under B all of it tests, and a share of the log validates."""
    validation: float = Field(gt=0, lt=1)
    """The share that settings are chosen on."""
    test: float | None = Field(None, gt=0, lt=1)
    """The share that is reported on."""
    random_train: float | None = Field(None, gt=0, lt=1)
    """By default all that is left. With less, the other parts stay the same rows."""
    logged_test: float = Field(0, ge=0, lt=1)
    """Also hold out this share of the log, for off-policy estimates."""
    genes: int | None = Field(None, ge=1)
    """For counts: score this many most variable genes. By default all; by `random`, 1,000."""

    @model_validator(mode="before")
    @classmethod
    def _last_needs_no_shares(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and values.get("by") == "last":
            return {"validation": 0.1, "test": 0.1, **values}
        return values

    @model_validator(mode="after")
    def _check_shares(self) -> Self:
        if self.test_from and self.by != "time":
            raise ValueError(f"a date to test from is for a split by time, not by {self.by}.")
        if self.protocol == "B":
            if self.test or self.random_train:
                raise ValueError("protocol B tests on every random row. Give only validation.")
        elif self.by == "published":
            if self.test:
                raise ValueError("the publisher has chosen the test rows. Give only validation.")
        elif self.test is None:
            raise ValueError("test is required.")
        else:
            # Without `random_train`, more than rounding error must be left to train on.
            training = self.random_train or 2 * _TOLERANCE
            if self.validation + self.test + training > 1 + _TOLERANCE:
                raise ValueError("the shares add up to more than 1, or leave nothing to train on.")
        return self

    @property
    def strategy(self) -> SplitStrategy:
        return SplitStrategy(self.by, bool(self.stable), self.test_from)

    def require(self, *strategies: str, of: str) -> None:
        """Refuse a split by anything but these strategies. `of` names the data in the message."""
        if self.by not in strategies:
            raise ConfigError(f"{of} cannot be split by {self.by}. Use {' or '.join(strategies)}.")
        # Only logs can be split by `last`, and only they take a date.
        if self.test_from and "last" not in strategies:
            raise ConfigError(f"{of} is split by shares of its rows. Leave out --test-from.")
