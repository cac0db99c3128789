"""What an experiment compares, and how. It is all of an experiment that a task may know."""

from abc import abstractmethod
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from unskew.config import Config
from unskew.core.method import Candidate
from unskew.core.split_config import SplitConfig
from unskew.results.analysis import Analysis
from unskew.stats.metrics import WithoutPositives

# Kedro's --params cannot carry commas, so each list also has a spelling without them.
Label = Annotated[str, Field(pattern=r"^\w[\w-]*$")]
_Labels = Annotated[list[Label], BeforeValidator(lambda v: v.split() if isinstance(v, str) else v)]
_Seeds = Annotated[
    list[NonNegativeInt], BeforeValidator(lambda v: list(range(v)) if isinstance(v, int) else v)
]


class Design(Config):
    split: SplitConfig
    """How the rows are divided."""
    seeds: _Seeds = Field([0], min_length=1)
    """A list, or how many. Each makes a split."""
    methods: _Labels = Field(min_length=1)
    """Their names, or those of variants that `settings` defines."""
    metric: str | None = None
    """What the verdict is about. By default, the usual one for the task."""
    cutoffs: list[PositiveInt] = Field([5], min_length=1)
    """K for NDCG and recall among each user's own test items."""
    without_positives: WithoutPositives | None = None
    """The NDCG of a user with no test positive: `skip` (protocol A), `one` (B) or `zero`."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto`, `cpu` or `cuda`."""
    analysis: Analysis | None = None
    """For a table: a regression to pool over imputations, as `unskew estimate` does."""

    @abstractmethod
    def candidate(self, label: str) -> Candidate[Any, Any]:
        """The method of that name, with this experiment's settings for it."""

    @property
    def candidates(self) -> list[Candidate[Any, Any]]:
        return [self.candidate(label) for label in self.methods]

    @property
    def ranking_convention(self) -> WithoutPositives:
        return self.without_positives or ("one" if self.split.protocol == "B" else "skip")
