"""Rows of user, item and label. A pair is missing if it has no row, never because of a zero."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from unskew.data.threshold import Threshold


@dataclass(frozen=True, eq=False)
class Interactions:
    users: pd.Categorical
    items: pd.Categorical
    labels: np.ndarray
    """As they were read: stars stay stars, whatever `positive` says."""
    positive: Threshold | None = None
    truth: np.ndarray | None = None
    """The true probability of a positive, which only a simulator knows."""

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, positive: Threshold | None = None) -> Self:
        return cls(
            as_ids(frame["user"]),
            as_ids(frame["item"]),
            frame["label"].to_numpy(np.float64),
            positive,
            frame["truth"].to_numpy(np.float64) if "truth" in frame else None,
        )

    def to_frame(self) -> pd.DataFrame:
        frame = pd.DataFrame({"user": self.users, "item": self.items, "label": self.labels})
        return frame if self.truth is None else frame.assign(truth=self.truth)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> Self:
        truth = None if self.truth is None else self.truth[rows]
        users, items, labels = self.users[rows], self.items[rows], self.labels[rows]
        return replace(self, users=users, items=items, labels=labels, truth=truth)

    def __add__(self, other: "Interactions") -> "Interactions":
        return Interactions(
            union_categoricals([self.users, other.users]),
            union_categoricals([self.items, other.items]),
            np.concatenate([self.labels, other.labels]),
            self.positive,
        )

    @property
    def targets(self) -> np.ndarray:
        """What a model predicts: 0 or 1 under a positive rule, otherwise the label."""
        return self.labels if self.positive is None else self.positive(self.labels).astype(float)

    def pair_keys(self) -> np.ndarray:
        """A 64-bit hash of each row's ids: the same for a pair in any file and any row order."""
        pairs = pd.DataFrame({"user": self.users, "item": self.items})
        return pd.util.hash_pandas_object(pairs, index=False).to_numpy()

    @cached_property
    def digest(self) -> str:
        """Changes with any id, any label or the rule. 32 characters, since MLflow takes 36."""
        content = hashlib.sha256(self.pair_keys().tobytes())
        content.update(self.labels.tobytes())
        content.update(str(self.positive).encode())
        return content.hexdigest()[:32]


@dataclass(frozen=True, eq=False)
class Observations:
    """A data set: the log, and a sample of randomly exposed pairs if there is one."""

    log: Interactions
    random: Interactions | None = None

    @property
    def task(self) -> Literal["debiasing", "rating"]:
        return "rating" if self.log.positive is None else "debiasing"

    def parts(self) -> dict[str, Interactions]:
        return {"log": self.log} | ({"random": self.random} if self.random else {})


def as_ids(column: pd.Series | np.ndarray) -> pd.Categorical:
    """A column as string ids, less the spaces around them."""
    ids = pd.Categorical(column)
    names = ids.categories
    if names.dtype.kind == "f" and (names == np.floor(names)).all():
        names = names.astype(np.int64)  # pandas turns 7 into 7.0 after a join or a gap
    codes, distinct = pd.factorize(names.astype(str).str.strip().to_numpy(object))
    return pd.Categorical.from_codes(codes[ids.codes], distinct)
