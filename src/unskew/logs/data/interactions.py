"""Rows of user, item and label. A pair is missing if it has no row, never because of a zero."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from unskew.io.ids import as_ids
from unskew.io.threshold import Threshold
from unskew.logs.data.context_columns import CONTEXT

GIVEN = "given"
"""The extra that holds the score of the user's own model. Only random rows have it."""
_EXTRAS = (
    "propensity",
    "conversion",
    "time",
    "truth",
    "position",
    "weight",
    "tested",
    "event",
    GIVEN,
)


@dataclass(frozen=True, eq=False)
class Interactions:
    """A table of (user, item, label) rows, with optional further columns. Pairs may repeat."""

    users: pd.Categorical
    items: pd.Categorical
    labels: np.ndarray
    """The labels as read, before `positive` is applied."""
    positive: Threshold | None = None
    """The rule that turns a label into 0 or 1. It is None when the ratings are predicted."""
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Any of `propensity`, `conversion`, `time`, `position`, `weight`, `given`, the context
    columns, a code for the kind of `event`, a simulator's true probability, `truth`, and
    the mark of a publisher's test row, `tested`.
    """

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, positive: Threshold | None = None) -> Self:
        names = (name for name in frame if name in _EXTRAS or name.startswith(CONTEXT))
        extras = {name: frame[name].to_numpy(np.float64) for name in names}
        labels = frame["label"].to_numpy(np.float64)
        return cls(as_ids(frame["user"]), as_ids(frame["item"]), labels, positive, extras)

    def to_frame(self) -> pd.DataFrame:
        columns = {"user": self.users, "item": self.items, "label": self.labels}
        return pd.DataFrame({**columns, **self.extras})

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> Self:
        extras = {name: column[rows] for name, column in self.extras.items()}
        return replace(
            self,
            users=self.users[rows],
            items=self.items[rows],
            labels=self.labels[rows],
            extras=extras,
        )

    def __add__(self, other: "Interactions") -> "Interactions":
        """Concatenate the rows. Only the extras that both tables have are kept."""
        extras = {
            name: np.concatenate([column, other.extras[name]])
            for name, column in self.extras.items()
            if name in other.extras
        }
        return Interactions(
            users=union_categoricals([self.users, other.users]),
            items=union_categoricals([self.items, other.items]),
            labels=np.concatenate([self.labels, other.labels]),
            positive=self.positive,
            extras=extras,
        )

    @property
    def targets(self) -> np.ndarray:
        """What a model predicts: 0 or 1 under a positive rule, otherwise the label."""
        if self.positive is None:
            return self.labels
        return self.positive(self.labels).astype(float)

    def pair_keys(self) -> np.ndarray:
        """Hash each row's pair to 64 bits. A pair has the same key in any file and row order."""
        pairs = pd.DataFrame({"user": self.users, "item": self.items})
        return pd.util.hash_pandas_object(pairs, index=False).to_numpy()

    @cached_property
    def digest(self) -> str:
        """A hash of the ids, the values and the rule, cut to fit MLflow's 36 characters."""
        content = hashlib.sha256(self.pair_keys().tobytes())
        for column in (self.labels, *(self.extras[name] for name in sorted(self.extras))):
            content.update(column.tobytes())
        content.update(str(self.positive).encode())
        return content.hexdigest()[:32]
