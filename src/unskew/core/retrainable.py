"""The interface through which retraining inspects, splits and scores a kind of data."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from unskew.core.design import Design
from unskew.errors import ConfigError
from unskew.stats.estimate import Estimate
from unskew.stats.metrics import Metric
from unskew.stats.scored import Scored

D = TypeVar("D")
S = TypeVar("S")
M = TypeVar("M")

LabelType: TypeAlias = Literal["binary", "classes", "number", "none"]


@dataclass(frozen=True)
class Fault:
    """A reason to distrust new data. It names no id, since it is sent to MLflow."""

    check: str
    finding: str
    remedy: str


class ScoredLabels(NamedTuple):
    """A model's scores beside the labels that they should follow."""

    scores: np.ndarray
    targets: np.ndarray
    units: np.ndarray


class Retrainable(ABC, Generic[D, S, M]):
    """A kind's part in retraining. It is generic in the kind's data set, split and model."""

    keeps_units_whole: ClassVar[bool]
    """Whether a unit's rows must stay on one side of a split, as a patient's must."""

    # Telling new rows from those that the champion has learnt

    @abstractmethod
    def rows(self, data: D, model: M) -> pd.DataFrame:
        """Describe each row as `model` reads it, indexed by position.

        `key` is a hash of what identifies the row, apart from its label, in any export. `unit` is
        a hash of its user or group. `part` names its table, and `judged` marks the table that
        test rows come from. `target` is its label, and `time` is NaN where there is none.
        """

    @abstractmethod
    def key_columns(self, data: D) -> list[str]:
        """Name the columns that `key` hashes. Keys made from other columns cannot be compared."""

    @abstractmethod
    def rows_learnt(self, model: M) -> int:
        """Count the rows of the main table that the model trained on."""

    @abstractmethod
    def select(self, data: D, positions: np.ndarray) -> D:
        """Return the rows at these ascending positions of `rows`."""

    # Checking the new rows

    @abstractmethod
    def label_type(self, data: D) -> LabelType: ...

    @abstractmethod
    def label_meaning(self, subject: D | M) -> str:
        """Describe the label, as in "positive means >=4". Champion and data must agree on it."""

    @abstractmethod
    def scored_labels(self, model: M, data: D) -> ScoredLabels:
        """Score the rows of one table, leaving out those whose score would be a fallback."""

    @abstractmethod
    def input_faults(
        self, model: M, known: D, batch: D, subject: str, fewest_ids: int
    ) -> Iterator[Fault]:
        """Yield the faults in a batch's ids and variables. `subject` names it in a sentence."""

    @abstractmethod
    def drift(self, model: M, data: D, new: D) -> dict[str, float]:
        """Measure how the new rows differ from those that the model trained on."""

    # Fitting

    def predictor(self, model: M) -> Any:
        """Return what a `WarmStarting` learner of the model's method starts from, or None."""
        return None

    # The gate

    @abstractmethod
    def split_of(self, training: D, test: D, seed: int) -> S:
        """Build a split from these two parts. Its validation rows come from `training`."""

    @abstractmethod
    def all_but_test(self, split: S) -> D:
        """Return the split's training and validation rows as one data set."""

    @abstractmethod
    def scored(self, model: M, split: S, design: Design, metric: Metric) -> Scored:
        """Score the split's test rows, with all that the metric reads."""

    def guard_metrics(self, champion: M, split: S) -> list[Metric]:
        """List metrics for whatever the champion serves that the verdict's metric misses."""
        return []

    def remark(self, split: S, metric: Metric, challenger: Scored, champion: Scored) -> str:
        """Return any sentences that put the two models' figures in context."""
        return ""

    def lift(self, split: S, challenger: M, champion: M) -> tuple[Estimate, float]:
        """Return the challenger's lift over the champion, and the champion's own value."""
        raise ConfigError("retrain.lift is for a log with propensities. Remove it.")


AnyRetrainable: TypeAlias = Retrainable[Any, Any, Any]
