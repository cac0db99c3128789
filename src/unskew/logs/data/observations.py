"""A data set: the log, the random sample, and what else is known about them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any, Literal, Self, TypeAlias

import pandas as pd

from unskew.io.stored import Tables
from unskew.io.threshold import Threshold
from unskew.io.times import DateOrder
from unskew.logs.data.context_columns import Levels
from unskew.logs.data.features import Features
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.vocabulary import Vocabulary

Goal: TypeAlias = Literal["picked", "liked"]

_AS_READ = "accounting", "columns", "goal", "dated", "dates", "anonymous", "levels", "conventions"


class Feedback(StrEnum):
    """What it means for a pair to be in the log. These are four different problems."""

    RATINGS = auto()
    CLICKS = auto()
    CONVERSIONS = auto()
    POSITIVES = auto()

    @property
    def sentence(self) -> str:
        return _READINGS[self]


_READINGS = {
    Feedback.RATINGS: "The log is read as ratings: a pair is observed if its user rated the item.",
    Feedback.CLICKS: "The log is read as impressions with clicks: a pair is observed if it was "
    "shown, and repeats are kept.",
    Feedback.CONVERSIONS: "The log is read as clicks with conversions: a pair is observed if it "
    "was clicked, and the label is its conversion.",
    Feedback.POSITIVES: "The log is read as positives only: a user's other items stand in for "
    "negatives, so scores rank items and are not probabilities.",
}


@dataclass(frozen=True, eq=False)
class Context:
    """What every split of a data set shares. It holds no outcomes."""

    kind: Feedback = Feedback.RATINGS
    user_features: Features | None = None
    item_features: Features | None = None
    item_table: pd.DataFrame | None = None
    """The items' file as it was written, ids first, for titles and filters."""
    unclicked: Interactions | None = None
    """Impressions that got no click, and so could not convert."""
    accounting: Mapping[str, Any] | None = None
    """For a user's own files: how many rows were read, dropped, merged and kept."""
    columns: Mapping[str, str | int] | None = None
    """And the column of each role that a model must read again."""
    goal: Goal | None = None
    """What lists should hold, if the user said."""
    dated: bool = False
    """Whether the times were dates. They then count hours from 1970."""
    dates: DateOrder | None = None
    conventions: Mapping[str, Any] = field(default_factory=dict)
    """The fields of `io.Conventions`, with which a model reads more rows."""
    anonymous: bool = False
    """Whether the log has no user ids. Its `users` are then batches of requests."""
    levels: Levels = field(default_factory=dict)
    """The columns that describe a request."""
    unexamined: Interactions | None = None
    """While fitting net of position: the unclicked rows that were left out as never looked at."""

    def tables(self) -> dict[str, Features | Interactions]:
        names = "user_features", "item_features", "unclicked"
        return {name: table for name in names if (table := getattr(self, name))}


@dataclass(frozen=True, eq=False)
class Observations:
    log: Interactions
    random: Interactions | None = None
    """Pairs that were exposed at random."""
    context: Context = Context()

    @property
    def task(self) -> Literal["debiasing", "rating"]:
        return "rating" if self.log.positive is None else "debiasing"

    def parts(self) -> dict[str, Interactions]:
        return {"log": self.log} | ({"random": self.random} if self.random else {})

    def census(self) -> dict[str, int]:
        """To check against a publisher's counts."""
        return {
            "logged rows": len(self.log),
            "random rows": len(self.random or ()),
            "users": len(Vocabulary.of(self.log.users)),
            "items": len(Vocabulary.of(self.log.items)),
        }

    def stored(self) -> Tables:
        metadata, tables = stored_parts(self.parts(), self.context)
        return {"holds": "interactions"} | metadata, tables

    @classmethod
    def restored(cls, metadata: Mapping[str, Any], tables: dict[str, pd.DataFrame]) -> Self:
        parts, context = restored_parts(metadata, tables)
        return cls(parts["log"], parts.get("random"), context)


def stored_parts(parts: Mapping[str, Interactions], context: Context) -> Tables:
    rules = {name: str(rows.positive) for name, rows in parts.items() if rows.positive}
    tables = {name: table.to_frame() for name, table in {**parts, **context.tables()}.items()}
    if context.item_table is not None:
        tables["item_table"] = context.item_table
    origin = {name: getattr(context, name) for name in _AS_READ}
    return {"kind": context.kind, "positive": rules} | origin, tables


def restored_parts(
    metadata: Mapping[str, Any], tables: dict[str, pd.DataFrame]
) -> tuple[dict[str, Interactions], Context]:
    rules = {name: Threshold.parse(rule) for name, rule in metadata["positive"].items()}
    users, items = (
        Features.from_frame(tables.pop(name)) if name in tables else None
        for name in ("user_features", "item_features")
    )
    as_written = tables.pop("item_table", None)
    parts = {name: Interactions.from_frame(t, rules.get(name)) for name, t in tables.items()}
    origin = {name: metadata[name] for name in _AS_READ if name in metadata}
    kind, unclicked = Feedback(metadata["kind"]), parts.get("unclicked")
    return parts, Context(kind, users, items, as_written, unclicked, **origin)
