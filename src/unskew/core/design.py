"""The part of an experiment that a task may see: what is compared, and how."""

from abc import abstractmethod
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from unskew.config import Config
from unskew.core.method import Candidate
from unskew.core.split_config import SplitConfig
from unskew.results.analysis import Analysis
from unskew.stats.metrics import WithoutPositives


def _split_at_spaces(value: Any) -> Any:
    if isinstance(value, str):
        return value.split()
    return value


def _count_to_range(value: Any) -> Any:
    if isinstance(value, int):
        return list(range(value))
    return value


Label = Annotated[str, Field(pattern=r"^\w[\w-]*$")]
# Kedro's --params cannot carry commas, so each list also has a spelling without them.
_Labels = Annotated[list[Label], BeforeValidator(_split_at_spaces)]
_Seeds = Annotated[list[NonNegativeInt], BeforeValidator(_count_to_range)]


class Design(Config):
    """The split, the methods and the metric of an experiment."""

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
        """Return the method of that name, with this experiment's settings for it."""

    @property
    def candidates(self) -> list[Candidate[Any, Any]]:
        return [self.candidate(label) for label in self.methods]

    @property
    def local_device(self) -> str:
        """The device for the work that stays in this process, such as diagnostics."""
        return self.device

    @property
    def ranking_convention(self) -> WithoutPositives:
        """How NDCG counts a user with no test positive. By default, the protocol decides."""
        if self.without_positives:
            return self.without_positives
        if self.split.protocol == "B":
            return "one"
        return "skip"
