"""What retraining needs to know about a kind of data."""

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
    """Generic in the kind's data set, split and model."""

    keeps_units_whole: ClassVar[bool]
    """Whether a unit's rows must stay on one side of a split, as a patient's must."""

    # Telling new rows from those that the champion has learnt

    @abstractmethod
    def rows(self, data: D, model: M) -> pd.DataFrame:
        """A line for each row, as `model` reads it, indexed by position.

        `key` is a hash of what identifies the row, apart from its label, in any export. `unit` is
        a hash of its user or group. `part` names its table, and `judged` marks the table that
        test rows come from. `target` is its label, and `time` is NaN where there is none.
        """

    @abstractmethod
    def key_columns(self, data: D) -> list[str]:
        """What `key` is made from. Keys that are made from other columns cannot be compared."""

    @abstractmethod
    def rows_learnt(self, model: M) -> int:
        """How many rows of the main table it trained on."""

    @abstractmethod
    def select(self, data: D, positions: np.ndarray) -> D:
        """The rows at these ascending positions of `rows`."""

    # Checking the new rows

    @abstractmethod
    def label_type(self, data: D) -> LabelType: ...

    @abstractmethod
    def label_meaning(self, subject: D | M) -> str:
        """In words, such as "positive means >=4". A champion is comparable only if it agrees."""

    @abstractmethod
    def scored_labels(self, model: M, data: D) -> ScoredLabels:
        """For rows of one table, less those whose score would be a fallback."""

    @abstractmethod
    def input_faults(
        self, model: M, known: D, batch: D, subject: str, fewest_ids: int
    ) -> Iterator[Fault]:
        """Those of a batch's ids and variables. `subject` names the batch in a sentence."""

    @abstractmethod
    def drift(self, model: M, data: D, new: D) -> dict[str, float]:
        """How the new rows differ from those that the model trained on."""

    # The gate

    @abstractmethod
    def split_of(self, training: D, test: D, seed: int) -> S: ...

    @abstractmethod
    def all_but_test(self, split: S) -> D: ...

    @abstractmethod
    def scored(self, model: M, split: S, design: Design, metric: Metric) -> Scored:
        """The split's test rows, with all that the metric reads."""

    def guard_metrics(self, champion: M, split: S) -> list[Metric]:
        """For whatever else the champion serves, besides what the verdict's metric measures."""
        return []

    def lift(self, split: S, challenger: M, champion: M) -> tuple[Estimate, float]:
        """How much more the challenger would earn on the test rows, and what the champion would."""
        raise ConfigError("retrain.lift is for a log with propensities. Remove it.")


AnyRetrainable: TypeAlias = Retrainable[Any, Any, Any]
