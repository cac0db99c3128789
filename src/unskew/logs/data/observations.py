"""A data set: the log, the random sample, and what else is known about them."""

from collections.abc import Mapping, Sequence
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

_METADATA_FIELDS = (
    "accounting",
    "columns",
    "goal",
    "dated",
    "dates",
    "anonymous",
    "levels",
    "conventions",
    "comes_back",
    "funnel",
    "dropped_features",
)
"""The fields of `LogMetadata` that are stored in the manifest, each under its own name."""


class Feedback(StrEnum):
    """The kind of feedback, which says what it means for a pair to be in the log."""

    RATINGS = auto()
    CLICKS = auto()
    CONVERSIONS = auto()
    POSITIVES = auto()

    @property
    def sentence(self) -> str:
        return _FEEDBACK_SENTENCES[self]


_FEEDBACK_SENTENCES = {
    Feedback.RATINGS: "The log is read as ratings: a pair is observed if its user rated the item.",
    Feedback.CLICKS: "The log is read as impressions with clicks: a pair is observed if it was "
    "shown, and repeats are kept.",
    Feedback.CONVERSIONS: "The log is read as clicks with conversions: a pair is observed if it "
    "was clicked, and the label is its conversion.",
    Feedback.POSITIVES: "The log is read as positives only: a user's other items stand in for "
    "negatives, so scores only rank items, unless a labelled random sample calibrates them.",
}


@dataclass(frozen=True, eq=False)
class LogMetadata:
    """The metadata and side tables that every split of a data set shares. It holds no labels."""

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
    """For a user's own files: the column of each role, with which a model reads more rows."""
    goal: Goal | None = None
    """Whether lists should hold what users pick or what they like, if the user said."""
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

    dropped_features: Sequence[str] = ()
    """The columns of `item_table` that are only to be shown."""
    comes_back: bool = False
    """Whether users come back for items that they have. Lists then offer those again."""
    funnel: bool = False
    """Whether events such as views lead to the positive ones. They then hide no item."""

    @property
    def has_baskets(self) -> bool:
        """Whether a user's past with an item says something of their next basket."""
        return self.comes_back or self.funnel

    def tables(self) -> dict[str, Features | Interactions]:
        """Return the side tables that have rows, under their stored names."""
        tables = {
            "user_features": self.user_features,
            "item_features": self.item_features,
            "unclicked": self.unclicked,
        }
        return {name: table for name, table in tables.items() if table}


@dataclass(frozen=True, eq=False)
class Observations:
    """A log, with any random sample and the context that they share."""

    log: Interactions
    random: Interactions | None = None
    """Pairs that were exposed at random."""
    context: LogMetadata = LogMetadata()

    @property
    def task(self) -> Literal["debiasing", "rating"]:
        if self.log.positive is None:
            return "rating"
        return "debiasing"

    @property
    def only_ranks(self) -> bool:
        """Whether the log holds positives, and no random labels can give its scores a level."""
        if self.context.kind is not Feedback.POSITIVES:
            return False
        if not self.random or self.context.goal == "picked":
            return True
        return bool((self.random.labels == 1).all())

    def parts(self) -> dict[str, Interactions]:
        parts = {"log": self.log}
        if self.random:
            parts["random"] = self.random
        return parts

    def sizes(self) -> dict[str, int]:
        """Count the rows, users and items, to check them against a publisher's figures."""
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


def stored_parts(parts: Mapping[str, Interactions], context: LogMetadata) -> Tables:
    """Return the metadata and the tables that store these parts and their context."""
    rules = {name: str(rows.positive) for name, rows in parts.items() if rows.positive}
    tables = {name: table.to_frame() for name, table in {**parts, **context.tables()}.items()}
    if context.item_table is not None:
        tables["item_table"] = context.item_table
    fields = {name: getattr(context, name) for name in _METADATA_FIELDS}
    return {"kind": context.kind, "positive": rules} | fields, tables


def restored_parts(
    metadata: Mapping[str, Any], tables: dict[str, pd.DataFrame]
) -> tuple[dict[str, Interactions], LogMetadata]:
    """Invert `stored_parts`. The side tables are removed from `tables`."""
    user_features = _pop_features(tables, "user_features")
    item_features = _pop_features(tables, "item_features")
    item_table = tables.pop("item_table", None)

    rules = {name: Threshold.parse(rule) for name, rule in metadata["positive"].items()}
    parts = {
        name: Interactions.from_frame(frame, rules.get(name)) for name, frame in tables.items()
    }
    context = LogMetadata(
        kind=Feedback(metadata["kind"]),
        user_features=user_features,
        item_features=item_features,
        item_table=item_table,
        unclicked=parts.get("unclicked"),
        **{name: metadata[name] for name in _METADATA_FIELDS if name in metadata},
    )
    return parts, context


def _pop_features(tables: dict[str, pd.DataFrame], name: str) -> Features | None:
    if name not in tables:
        return None
    return Features.from_frame(tables.pop(name))
