"""Disjoint parts of a data set. Repeats of a pair are never parted."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from unskew.core.chance import stable_parts
from unskew.core.shares import Shares, Way
from unskew.errors import ConfigError, DataError
from unskew.io.stored import Tables
from unskew.logs.data import chronology
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.negatives import with_negatives
from unskew.logs.data.observations import (
    Context,
    Feedback,
    Observations,
    restored_parts,
    stored_parts,
)

_AT_RANDOM = Way("random", stable=False)
HELD_OUT_NEGATIVES = 10
"""For each positive, in any part that holds positives only, apart from the training log."""


@dataclass(frozen=True, eq=False)
class LogTraining:
    """All that a model may see. It has no test part, so fitting cannot leak."""

    log: Interactions
    random: Interactions | None
    validation: Interactions
    validated_on: Literal["log", "random"]
    context: Context

    @property
    def digest(self) -> str:
        parts = self.log, self.random, self.validation, *self.context.tables().values()
        return sha256("".join(part.digest for part in parts if part).encode()).hexdigest()[:32]

    def with_validation_rows(self) -> Observations:
        """The training rows, with the validation rows back where they were drawn from."""
        held = self.validation
        if self.validated_on == "random":
            return Observations(self.log, self.random + held if self.random else held, self.context)
        if self.context.kind is Feedback.POSITIVES:
            held = held[held.targets == 1]
        return Observations(self.log + held, self.random, self.context)


@dataclass(frozen=True, eq=False)
class LogSplit:
    training: LogTraining
    test: Interactions
    tested_on: Literal["log", "random"]
    logged_test: Interactions | None = None
    """Logged rows that are held out beside a random test part, for off-policy estimates."""

    def parts(self) -> dict[str, Interactions]:
        parts = {
            "log": self.training.log,
            "random_train": self.training.random,
            "validation": self.training.validation,
            "test": self.test,
            "logged_test": self.logged_test,
        }
        return {name: rows for name, rows in parts.items() if rows}

    @property
    def random_rows(self) -> Interactions | None:
        """The whole random sample again, to describe it. Never to fit anything."""
        if self.tested_on == "log":
            return None
        rest = self.training.with_validation_rows().random
        return self.test + rest if rest else self.test

    def stored(self) -> Tables:
        metadata, tables = stored_parts(self.parts(), self.training.context)
        sources = {"validated_on": self.training.validated_on, "tested_on": self.tested_on}
        return {"holds": "split of interactions"} | metadata | sources, tables

    @classmethod
    def restored(cls, metadata: Mapping[str, Any], tables: dict[str, pd.DataFrame]) -> Self:
        parts, context = restored_parts(metadata, tables)
        rows = parts["log"], parts.get("random_train"), parts["validation"]
        training = LogTraining(*rows, metadata["validated_on"], context)
        return cls(training, parts["test"], metadata["tested_on"], parts.get("logged_test"))


def split(data: Observations, shares: Shares, seed: int) -> LogSplit:
    published = ["published"] * ("tested" in data.log.extras)
    shares.require("random", "time", "last", "group", *published, of="A log")
    log, logged_test, way = data.log, None, shares.way
    if data.random and shares.logged_test:
        apart = seed + way.stable  # with the same lots, these would be the validation rows
        log, logged_test = _deal(
            log, "log", [shares.logged_test], apart, way=way._replace(by="random")
        )
    if way.by == "published":
        tested = log.extras["tested"] == 1
        rest, validation = _deal(log[~tested], "log", [shares.validation], seed)
        training, test = LogTraining(rest, None, validation, "log", data.context), log[tested]
    elif shares.test is None:
        if data.random is None:
            raise ConfigError("Protocol B tests on a random sample. Give one, or use protocol A.")
        rest, validation = _deal(log, "log", [shares.validation], seed, way=way)
        training, test = LogTraining(rest, None, validation, "log", data.context), data.random
    else:
        wanted = [shares.validation, shares.test]
        training, (test,) = _divide(replace(data, log=log), wanted, seed, shares.random_train, way)
    tested_on: Literal["log", "random"] = "random" if data.random else "log"
    test = _completed(test, data, seed)
    return LogSplit(_with_negatives(training, data, seed), test, tested_on, logged_test)


def hold_out(data: Observations, share: float, seed: int) -> LogTraining:
    return _with_negatives(_divide(data, [share], seed)[0], data, seed)


def _divide(
    data: Observations,
    shares: list[float],
    seed: int,
    random_train: float | None = None,
    way: Way = _AT_RANDOM,
) -> tuple[LogTraining, list[Interactions]]:
    """The first share validates. The parts for any further shares are returned too."""
    if data.random is None:
        rest, validation, *others = _deal(data.log, "log", shares, seed, way=way)
        return LogTraining(rest, None, validation, "log", data.context), others
    rest, validation, *others = _deal(data.random, "random sample", shares, seed, random_train, way)
    log = data.log
    if way.by == "time" and "time" in log.extras:  # the log must not know the future either
        log = log[log.extras["time"] <= others[-1].extras["time"].min()]
        if not log:
            raise DataError("The whole log is later than the random test rows. Split at random.")
    return LogTraining(log, rest, validation, "random", data.context), others


def _deal(
    rows: Interactions,
    name: str,
    shares: list[float],
    seed: int,
    remainder: float | None = None,
    way: Way = _AT_RANDOM,
) -> list[Interactions]:
    """The remainder, then one part for each share, every one with at least one pair.

    By group, the shares are of users. By time, the last share has the pairs that began last.
    """
    if way.by in ("time", "last") and "time" not in rows.extras:
        raise ConfigError(f"A split by {way.by} needs the {name}'s times. Give --time COLUMN.")
    if way.by == "last":
        return chronology.last_rows(rows, name, len(shares))
    if way.test_from and len(shares) == 2:
        rest, test = chronology.divided_at(rows, name, way.test_from)
        earlier = [shares[0] / (1 - shares[1])]
        return [*_deal(rest, name, earlier, seed, way=Way("time", way.stable)), test]
    keys = np.asarray(rows.users, str) if way.by == "group" else rows.pair_keys()
    distinct, of_row = np.unique(keys, return_inverse=True)
    ends = np.cumsum([max(1, round(share * len(distinct))) for share in (*shares, remainder or 1)])
    if ends[-2] >= len(distinct):
        what = "users" if way.by == "group" else "distinct user-item pairs"
        raise DataError(
            f"The {name} has too few {what} ({len(distinct)}) to hold some out "
            "and still train on the rest. Give it more rows."
        )
    place = np.random.default_rng(seed).permutation(len(distinct))
    if way.by == "time":
        began = pd.Series(rows.extras["time"]).groupby(of_row).min().to_numpy()
        held, rank = ends[-2], np.lexsort((place, began)).argsort() - len(distinct)
        place = np.where(rank >= -held, rank + held, -rank - 1)
    part = np.searchsorted(ends, place, side="right")
    if way.stable and way.by != "time":
        drawn = stable_parts(distinct, [*shares, remainder or 1], seed)
        # With a handful of rows, chance may leave a part empty.
        part = drawn if np.isin(range(len(ends)), drawn).all() else part
    part = part[of_row]
    return [rows[part == index] for index in (len(shares), *range(len(shares)))]


def _with_negatives(training: LogTraining, data: Observations, seed: int) -> LogTraining:
    random = _completed(training.random, data, seed + 1) if training.random else None
    from_log = training.validated_on == "log"
    validation = _completed(training.validation, data, seed + 2, from_log)
    return replace(training, random=random, validation=validation)


def _completed(
    part: Interactions, data: Observations, seed: int, from_log: bool = False
) -> Interactions:
    source = data.log if from_log else data.random or data.log
    if data.context.kind is not Feedback.POSITIVES or (source.labels != 1).any():
        return part
    return with_negatives(part, HELD_OUT_NEGATIVES, data.log + part, seed)
