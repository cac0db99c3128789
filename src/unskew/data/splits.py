"""Disjoint parts of a data set. Repeats of a pair are never parted."""

from dataclasses import dataclass
from hashlib import sha256
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from unskew.config import Config
from unskew.data.interactions import Interactions, Observations
from unskew.errors import DataError


@dataclass(frozen=True, eq=False)
class Training:
    """All that a model may see. It has no test part, so fitting cannot leak."""

    log: Interactions
    random: Interactions | None
    validation: Interactions
    validated_on: Literal["log", "random"]

    @property
    def digest(self) -> str:
        parts = (part.digest for part in (self.log, self.random, self.validation) if part)
        return sha256("".join(parts).encode()).hexdigest()[:32]

    def with_validation_rows(self) -> Observations:
        """The training rows, with the validation rows back where they were drawn from."""
        if self.validated_on == "log":
            return Observations(self.log + self.validation, self.random)
        random = self.validation if self.random is None else self.random + self.validation
        return Observations(self.log, random)


@dataclass(frozen=True, eq=False)
class Split:
    training: Training
    test: Interactions

    def parts(self) -> dict[str, Interactions]:
        parts = {
            "log": self.training.log,
            "random_train": self.training.random,
            "validation": self.training.validation,
            "test": self.test,
        }
        return {name: rows for name, rows in parts.items() if rows}


class Shares(Config):
    """Shares of the random sample or, without one, of the log. The rest trains."""

    validation: float = Field(gt=0, lt=1)
    test: float = Field(gt=0, lt=1)

    @model_validator(mode="after")
    def _leave_rows_to_train_on(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test must add up to less than 1.")
        return self


def split(data: Observations, shares: Shares, seed: int) -> Split:
    """With a random sample this is protocol A: the whole log trains and the sample is divided."""
    rest, validation, test = _deal(data, [shares.validation, shares.test], seed)
    return Split(_training(data, rest, validation), test)


def hold_out(data: Observations, share: float, seed: int) -> Training:
    return _training(data, *_deal(data, [share], seed))


def _training(data: Observations, rest: Interactions, validation: Interactions) -> Training:
    if data.random is None:
        return Training(rest, None, validation, "log")
    return Training(data.log, rest, validation, "random")


def _deal(data: Observations, shares: list[float], seed: int) -> list[Interactions]:
    """The remainder, then one part for each share, every one with at least one pair."""
    rows, name = (data.log, "log") if data.random is None else (data.random, "random sample")
    pairs, pair_of_row = np.unique(rows.pair_keys(), return_inverse=True)
    ends = np.cumsum([max(1, round(share * len(pairs))) for share in shares])
    if ends[-1] >= len(pairs):
        raise DataError(
            f"The {name} has too few distinct user-item pairs ({len(pairs)}) to hold some out "
            "and still train on the rest. Give it more rows."
        )
    place = np.random.default_rng(seed).permutation(len(pairs))[pair_of_row]
    part = np.searchsorted(ends, place, side="right")
    return [rows[part == index] for index in (len(shares), *range(len(shares)))]
