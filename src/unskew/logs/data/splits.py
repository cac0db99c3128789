"""Disjoint parts of a log and its random sample.

A split at random keeps the repeats of a pair together. One by time cuts between rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from unskew.core.chronology import may_train, partition_by_time
from unskew.core.hash_split import hash_partitions
from unskew.core.split_config import SplitConfig, SplitStrategy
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

_AT_RANDOM = SplitStrategy("random", stable=False)
_HELD_OUT_OF_LOG, _HELD_OUT_OF_RANDOM = 0.1, 0.3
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


def split(data: Observations, shares: SplitConfig, seed: int) -> LogSplit:
    _check_strategy(data, shares)
    way = shares.way
    tested_on = judged_part(data)
    logged_test = None
    whole = data
    if tested_on == "random" and shares.logged_test:
        apart = seed + way.stable  # with the same lots, these would be the validation rows
        at_random = way._replace(by="random")
        log, logged_test = _deal(data.log, "log", [shares.logged_test], apart, way=at_random)
        data = replace(data, log=log)

    if way.by == "published":
        tested = data.log.extras["tested"] == 1
        rest, validation = _deal(data.log[~tested], "log", [shares.validation], seed)
        training = LogTraining(rest, None, validation, "log", data.context)
        test = data.log[tested]
    elif shares.test is None:
        training, test = _protocol_b(data, shares, seed)
    else:
        wanted = [shares.validation, shares.test]
        training, (test,) = _divide(data, wanted, seed, shares.random_train, way)
    if way.by == "time":
        training = _without_the_future(training, test)
    test = _completed(test, whole, seed, from_log=tested_on == "log")
    return LogSplit(_with_negatives(training, whole, seed), test, tested_on, logged_test)


def with_test_rows(data: Observations, test: Interactions, seed: int) -> LogSplit:
    """A split of `data` and further rows, from the part that is judged, which test."""
    tested_on = judged_part(data)
    test = _completed(test, data, seed, from_log=tested_on == "log")
    return LogSplit(hold_out(data, seed), test, tested_on)


def hold_out(data: Observations, seed: int) -> LogTraining:
    """A training part with validation rows and no test rows, for a fit that ends on all rows."""
    if data.random is None:
        rest, validation = _deal(data.log, "log", [_HELD_OUT_OF_LOG], seed)
        training = LogTraining(rest, None, validation, "log", data.context)
    else:
        rest, validation = _deal(data.random, "random sample", [_HELD_OUT_OF_RANDOM], seed)
        training = LogTraining(data.log, rest, validation, "random", data.context)
    return _with_negatives(training, data, seed)


def judged_part(data: Observations) -> Literal["log", "random"]:
    """Where test rows come from. No one picked a random sample's rows."""
    if data.random and data.context.goal != "picked":
        return "random"
    return "log"


def _check_strategy(data: Observations, shares: SplitConfig) -> None:
    strategies = ["random", "time", "last", "group"]
    if "tested" in data.log.extras:
        strategies.append("published")
    shares.require(*strategies, of="A log")
    if shares.by == "last" and data.context.anonymous:
        raise ConfigError("A split by last needs user ids. Give --user COLUMN, or split by time.")


def _protocol_b(
    data: Observations, shares: SplitConfig, seed: int
) -> tuple[LogTraining, Interactions]:
    """The whole random sample tests, and a share of the log validates."""
    if data.random is None:
        raise ConfigError("Protocol B tests on a random sample. Give one, or use protocol A.")
    if judged_part(data) == "log":
        raise ConfigError(
            "Protocol B tests on random rows, which no one picked. Leave out --goal, or use "
            "protocol A."
        )
    log = data.log
    if shares.by == "time":
        log = _rows_before(log, data.random, "log")
    rest, validation = _deal(log, "log", [shares.validation], seed, way=shares.way)
    # The training part has no random rows to show which question it is for.
    context = replace(data.context, goal="liked")
    return LogTraining(rest, None, validation, "log", context), data.random


def _divide(
    data: Observations,
    shares: list[float],
    seed: int,
    random_train: float | None,
    way: SplitStrategy,
) -> tuple[LogTraining, list[Interactions]]:
    """The first share validates. The parts for any further shares are returned too."""
    if judged_part(data) == "log":
        rest, validation, *others = _deal(data.log, "log", shares, seed, way=way)
        return LogTraining(rest, data.random, validation, "log", data.context), others
    assert data.random
    rest, validation, *others = _deal(data.random, "random sample", shares, seed, random_train, way)
    return LogTraining(data.log, rest, validation, "random", data.context), others


def _without_the_future(training: LogTraining, test: Interactions) -> LogTraining:
    """Cut the tables that the test rows were not taken from, too."""
    context = training.context
    if context.unclicked:
        unclicked = context.unclicked[_is_before(context.unclicked, test)]
        context = replace(context, unclicked=unclicked or None)
    random = training.random
    if random:
        random = random[_is_before(random, test)] or None
    log = _rows_before(training.log, test, "log")
    return replace(training, log=log, random=random, context=context)


def _rows_before(rows: Interactions, test: Interactions, name: str) -> Interactions:
    early = _is_before(rows, test)
    if not early.any():
        raise DataError(f"The whole {name} is later than the random test rows. Split at random.")
    return rows if early.all() else rows[early]


def _is_before(rows: Interactions, test: Interactions) -> np.ndarray:
    if "time" in rows.extras and "time" in test.extras:
        return may_train(rows.extras["time"], test.extras["time"])
    return np.ones(len(rows), np.bool_)  # a random sample may come without times


def _deal(
    rows: Interactions,
    name: str,
    shares: list[float],
    seed: int,
    remainder: float | None = None,
    way: SplitStrategy = _AT_RANDOM,
) -> list[Interactions]:
    """The remainder, then one part for each share, none of them empty.

    The shares are of pairs; by group, of users; and by time, of rows, with the last one latest.
    """
    if way.by in ("time", "last") and "time" not in rows.extras:
        raise ConfigError(f"A split by {way.by} needs the {name}'s times. Give --time COLUMN.")
    if way.by == "last":
        return chronology.last_rows(rows, name, len(shares))
    if way.test_from and len(shares) == 2:
        rest, test = chronology.divided_at(rows, name, way.test_from)
        earlier = [shares[0] / (1 - shares[1])]
        return [*_deal(rest, name, earlier, seed, way=SplitStrategy("time", way.stable)), test]
    if way.by == "time":
        return _deal_by_time(rows, name, shares, remainder)

    if way.by == "group":
        keys, what = np.asarray(rows.users, str), "users"
    else:
        keys, what = rows.pair_keys(), "distinct user-item pairs"
    distinct, of_row = np.unique(keys, return_inverse=True)
    sizes = _sizes(len(distinct), shares, name, what)
    ends = np.cumsum([*sizes, max(1, round((remainder or 1) * len(distinct)))])
    place = np.random.default_rng(seed).permutation(len(distinct))
    part = np.searchsorted(ends, place, side="right")
    if way.stable:
        drawn = hash_partitions(distinct, [*shares, remainder or 1], seed)
        # With a handful of rows, chance may leave a part empty.
        if np.isin(range(len(ends)), drawn).all():
            part = drawn
    part = part[of_row]
    return [rows[part == index] for index in (len(shares), *range(len(shares)))]


def _deal_by_time(
    rows: Interactions, name: str, shares: list[float], remainder: float | None
) -> list[Interactions]:
    times = rows.extras["time"]
    part = partition_by_time(times, _sizes(len(rows), shares, name, "rows"))
    rest, *held_out = (rows[part == index] for index in range(len(shares) + 1))
    if remainder:  # the latest of the earlier rows
        by_time = np.argsort(rest.extras["time"], kind="stable")
        rest = rest[by_time[-max(1, round(remainder * len(rows))) :]]
    return [rest, *held_out]


def _sizes(total: int, shares: list[float], name: str, what: str) -> list[int]:
    sizes = [max(1, round(share * total)) for share in shares]
    if sum(sizes) >= total:
        raise DataError(
            f"The {name} has too few {what} ({total}) to hold some out "
            "and still train on the rest. Give it more rows."
        )
    return sizes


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
