"""Split a log and its random sample into training, validation and test parts.

A split at random keeps the repeats of a pair together. A split by time cuts between rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from unskew.core.chronology import may_train
from unskew.core.split_config import SplitConfig
from unskew.errors import ConfigError, DataError
from unskew.io.stored import Tables
from unskew.logs.data.chronology import leave_last_baskets_out
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.negatives import with_negatives
from unskew.logs.data.observations import (
    Feedback,
    LogMetadata,
    Observations,
    restored_parts,
    stored_parts,
)
from unskew.logs.data.partition import partition

_HELD_OUT_OF_LOG = 0.1
_HELD_OUT_OF_RANDOM = 0.3
HELD_OUT_NEGATIVES = 10
"""Negatives sampled per positive, for each part of positives only except the training log."""


@dataclass(frozen=True, eq=False)
class LogTraining:
    """The training and validation rows of a split. It has no test part, so fitting cannot leak."""

    log: Interactions
    random: Interactions | None
    validation: Interactions
    validated_on: Literal["log", "random"]
    context: LogMetadata
    has_random_labels: bool = False
    """Whether the validation rows are random ones whose negatives are real, and not sampled."""

    @property
    def only_ranks(self) -> bool:
        """Whether the log holds positives, and no random labels can give its scores a level."""
        return self.context.kind is Feedback.POSITIVES and not self.has_random_labels

    @property
    def digest(self) -> str:
        parts = self.log, self.random, self.validation, *self.context.tables().values()
        return sha256("".join(part.digest for part in parts if part).encode()).hexdigest()[:32]

    def with_validation_rows(self) -> Observations:
        """Return the training rows, with the validation rows back in the table they came from."""
        validation = self.validation
        if self.validated_on == "random":
            if self.random:
                return Observations(self.log, self.random + validation, self.context)
            return Observations(self.log, validation, self.context)
        if self.context.kind is Feedback.POSITIVES:
            validation = validation[validation.targets == 1]  # drop the sampled negatives
        return Observations(self.log + validation, self.random, self.context)


@dataclass(frozen=True, eq=False)
class LogSplit:
    """The rows that a model may train on, and the test rows that it is measured on."""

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
        """All parts of the random sample, test rows included. Describe it, but never fit it."""
        if self.tested_on == "log":
            return None
        rest = self.training.with_validation_rows().random
        if rest:
            return self.test + rest
        return self.test

    def stored(self) -> Tables:
        metadata, tables = stored_parts(self.parts(), self.training.context)
        sources = {
            "validated_on": self.training.validated_on,
            "tested_on": self.tested_on,
            "has_random_labels": self.training.has_random_labels,
        }
        return {"holds": "split of interactions"} | metadata | sources, tables

    @classmethod
    def restored(cls, metadata: Mapping[str, Any], tables: dict[str, pd.DataFrame]) -> Self:
        parts, context = restored_parts(metadata, tables)
        training = LogTraining(
            log=parts["log"],
            random=parts.get("random_train"),
            validation=parts["validation"],
            validated_on=metadata["validated_on"],
            context=context,
            has_random_labels=metadata.get("has_random_labels", False),
        )
        return cls(training, parts["test"], metadata["tested_on"], parts.get("logged_test"))


def split(data: Observations, config: SplitConfig, seed: int) -> LogSplit:
    """Split the data for a comparison. Test rows come from its `evaluation_source`."""
    _check_strategy(data, config)
    strategy = config.strategy
    tested_on = evaluation_source(data)

    if strategy.by not in ("time", "last"):
        # A pair's rows stay together, so no test row is a repeat and only new items are judged.
        data = replace(data, context=replace(data.context, comes_back=False))

    remaining = data
    logged_test = None
    if tested_on == "random" and config.logged_test:
        # Hashed with the same seed, these rows would be the validation rows.
        logged_seed = seed + int(strategy.stable)
        at_random = strategy._replace(by="random")
        log, logged_test = partition(data.log, "log", [config.logged_test], logged_seed, at_random)
        remaining = replace(data, log=log)

    if strategy.by == "published":
        training, test = _published_split(remaining, config, seed)
    elif config.test is None:
        training, test = _protocol_b(remaining, config, seed)
    else:
        training, test = _protocol_a(remaining, config, seed)
    if strategy.by == "time":
        training = _drop_future_rows(training, test)

    test = _add_negatives(test, data, seed, from_log=tested_on == "log")
    return LogSplit(_with_negatives(training, data, seed), test, tested_on, logged_test)


def with_test_rows(data: Observations, test: Interactions, seed: int) -> LogSplit:
    """Make a split from given test rows, which are further rows of the table that is judged."""
    tested_on = evaluation_source(data)
    test = _add_negatives(test, data, seed, from_log=tested_on == "log")
    return LogSplit(hold_out(data, seed), test, tested_on)


def hold_out(data: Observations, seed: int) -> LogTraining:
    """Hold out validation rows and no test rows, for a fit that ends on all rows."""
    if data.random is None:
        rest, validation = partition(data.log, "log", [_HELD_OUT_OF_LOG], seed)
        training = LogTraining(rest, None, validation, "log", data.context)
    else:
        rest, validation = partition(data.random, "random sample", [_HELD_OUT_OF_RANDOM], seed)
        training = LogTraining(data.log, rest, validation, "random", data.context)
    return _with_negatives(training, data, seed)


def evaluation_source(data: Observations) -> Literal["log", "random"]:
    """Name the table that test rows come from. A random sample cannot show what users pick."""
    if data.random and data.context.goal != "picked":
        return "random"
    return "log"


def _check_strategy(data: Observations, config: SplitConfig) -> None:
    strategies = ["random", "time", "last", "group"]
    if "tested" in data.log.extras:
        strategies.append("published")
    config.require(*strategies, of="A log")
    if config.by == "last" and data.context.anonymous:
        raise ConfigError("A split by last needs user ids. Give --user COLUMN, or split by time.")


def _published_split(
    data: Observations, config: SplitConfig, seed: int
) -> tuple[LogTraining, Interactions]:
    """Test on the rows that the publisher marked, and validate on a share of the others."""
    is_test = data.log.extras["tested"] == 1
    train, validation = partition(data.log[~is_test], "log", [config.validation], seed)
    return LogTraining(train, None, validation, "log", data.context), data.log[is_test]


def _protocol_a(
    data: Observations, config: SplitConfig, seed: int
) -> tuple[LogTraining, Interactions]:
    """Take both the validation rows and the test rows from the table that is judged."""
    assert config.test is not None
    shares = [config.validation, config.test]
    if evaluation_source(data) == "log":
        if config.by == "last" and data.context.has_baskets and "time" in data.log.extras:
            train, validation, test = leave_last_baskets_out(data.log, "log", len(shares))
        else:
            train, validation, test = partition(data.log, "log", shares, seed, config.strategy)
        return LogTraining(train, data.random, validation, "log", data.context), test

    assert data.random
    train, validation, test = partition(
        data.random, "random sample", shares, seed, config.strategy, config.random_train
    )
    return LogTraining(data.log, train, validation, "random", data.context), test


def _protocol_b(
    data: Observations, config: SplitConfig, seed: int
) -> tuple[LogTraining, Interactions]:
    """Test on all of the random sample, and validate on a share of the log."""
    if data.random is None:
        raise ConfigError("Protocol B tests on a random sample. Give one, or use protocol A.")
    if evaluation_source(data) == "log":
        raise ConfigError(
            "Protocol B tests on random rows, which no one picked. Leave out --goal, or use "
            "protocol A."
        )
    log = data.log
    if config.by == "time":
        log = _rows_before(log, data.random, "log")
    train, validation = partition(log, "log", [config.validation], seed, config.strategy)
    # The training part has no random rows from which a fit could infer the goal.
    context = replace(data.context, goal="liked")
    return LogTraining(train, None, validation, "log", context), data.random


def _drop_future_rows(training: LogTraining, test: Interactions) -> LogTraining:
    """Drop the rows that are later than the test rows, from every table that a model sees."""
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
    if early.all():
        return rows
    return rows[early]


def _is_before(rows: Interactions, test: Interactions) -> np.ndarray:
    if "time" in rows.extras and "time" in test.extras:
        return may_train(rows.extras["time"], test.extras["time"])
    return np.ones(len(rows), np.bool_)  # a random sample may come without times


def _with_negatives(training: LogTraining, data: Observations, seed: int) -> LogTraining:
    random = None
    if training.random:
        random = _add_negatives(training.random, data, seed + 1)
    from_log = training.validated_on == "log"
    validation = _add_negatives(training.validation, data, seed + 2, from_log)
    is_labelled = not (from_log or data.only_ranks)
    return replace(training, random=random, validation=validation, has_random_labels=is_labelled)


def _add_negatives(
    part: Interactions, data: Observations, seed: int, from_log: bool = False
) -> Interactions:
    """Add sampled negatives to a part, if the table that it came from holds positives only."""
    source = data.log
    if data.random and not from_log:
        source = data.random
    if data.context.kind is not Feedback.POSITIVES or (source.labels != 1).any():
        return part
    return with_negatives(part, HELD_OUT_NEGATIVES, data.log + part, seed)
