"""What a task accepts, splits, trains and measures. Pipelines dispatch on it, not on its name."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from unskew.config import Config
from unskew.data.shares import Shares
from unskew.models.method import Arm, Method
from unskew.models.model import Model
from unskew.models.searching import Job
from unskew.stats.metrics import Metric

if TYPE_CHECKING:
    from unskew.tasks.comparison import Comparison
    from unskew.tasks.evidence import Evidence
    from unskew.tasks.experiment import Experiment


def score_column(label: str) -> str:
    return f"score.{label}"


@dataclass(frozen=True)
class Task(ABC):
    """`data`, `split` and `training` are of the types of the task's own container.

    A split has `parts()`, and a `training` that holds no test part. All of those have a `digest`.
    """

    name: str
    arises_when: str
    methods: Sequence[Method]
    preferred: Sequence[str]
    """The default method is the first of these that the data and the given settings suit."""
    compared: Sequence[str]
    """What `unskew compare` runs, of those that the data can serve."""

    unit: ClassVar[str]
    """What is independent, and so what intervals resample: "users", say."""
    profile_type: ClassVar[type[Config]]
    template: ClassVar[str]
    """The report's page."""

    def find(self, name: str) -> Method | None:
        return next((method for method in self.methods if method.name == name), None)

    def names(self) -> list[str]:
        return [method.name for method in self.methods]

    def refusal(self, arm: Arm, data: Any) -> str | None:
        """Why the arm cannot learn from this data set or training part, if it cannot."""
        return None

    def plan(self, data: Any) -> dict[str, Any]:
        """The `split`, `seeds` and `methods` of a sensible experiment on a user's own data."""
        return {"methods": self.servable(self.compared, data)}

    def servable(self, names: Sequence[str], data: Any) -> list[str]:
        arms = (method.arm({}) for method in map(self.find, names) if method)
        return [arm.label for arm in arms if not self.refusal(arm, data)]

    @abstractmethod
    def split(self, data: Any, shares: Shares, seed: int) -> Any: ...

    @abstractmethod
    def hold_out(self, data: Any, seed: int) -> Any:
        """A training part for `unskew fit`, which tests nothing."""

    @abstractmethod
    def profile(self, training: Any) -> Config:
        """The constants that models take from the training rows: scales, and K."""

    @abstractmethod
    def fit(self, arm: Arm, training: Any, profile: Any, job: Job) -> Model: ...

    @abstractmethod
    def held_out(self, split: Any) -> pd.DataFrame:
        """A row for each validation and test case.

        The columns are `part`, `target`, `unit` (an id) and `key`, which is the same for a case
        in every split. `also_logged` may mark the test cases that a model can remember.
        """

    @abstractmethod
    def scores(self, model: Any, split: Any, held_out: pd.DataFrame) -> Any:
        """An array, in the order of `held_out`."""

    @abstractmethod
    def metrics(self, experiment: "Experiment") -> dict[str, Metric]:
        """All that any data set of this task may have."""

    @abstractmethod
    def usual_metrics(self, experiment: "Experiment", split: Any) -> list[Metric]:
        """Those that this data set has. The verdict is about the first, unless told otherwise."""

    def ranks_only(self, arm: Arm, split: Any) -> bool:
        """Whether the arm's scores are no estimates of the target."""
        return False

    def is_biased(self, split: Any) -> bool:
        """Whether the test rows share the bias that the methods are meant to correct."""
        return False

    @abstractmethod
    def evidence(
        self,
        experiment: "Experiment",
        split: Any,
        models: Mapping[str, Any],
        predictions: pd.DataFrame,
        comparison: "Comparison",
    ) -> "Evidence":
        """`split` and `models` are the first seed's, and `predictions` every seed's."""
