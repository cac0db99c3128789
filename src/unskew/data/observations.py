"""A data set: the log, the random sample, and what else is known about them."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Literal

from unskew.data.features import Features
from unskew.data.interactions import Interactions


class Kind(StrEnum):
    """What it means for a pair to be in the log. These are four different problems."""

    RATINGS = auto()
    CLICKS = auto()
    CONVERSIONS = auto()
    POSITIVES = auto()

    @property
    def sentence(self) -> str:
        return _READINGS[self]


_READINGS = {
    Kind.RATINGS: "The log is read as ratings: a pair is observed if its user rated the item.",
    Kind.CLICKS: "The log is read as impressions with clicks: a pair is observed if it was shown, "
    "and repeats are kept.",
    Kind.CONVERSIONS: "The log is read as clicks with conversions: a pair is observed if it was "
    "clicked, and the label is its conversion.",
    Kind.POSITIVES: "The log is read as positives only: negatives are sampled from each user's "
    "other items, so scores rank items and are not probabilities.",
}


@dataclass(frozen=True, eq=False)
class Context:
    """What every split of a data set shares. It holds no outcomes."""

    kind: Kind = Kind.RATINGS
    user_features: Features | None = None
    item_features: Features | None = None
    unclicked: Interactions | None = None
    """Impressions that got no click, and so could not convert."""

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
