"""Base class of data readers. A reader decides which task the data poses. Imports no torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import pandas as pd

from unskew.core.data import Dataset
from unskew.core.model import Model
from unskew.errors import ConfigError
from unskew.io.published import Published
from unskew.progress import Progress
from unskew.results.imputed import Imputed

D_co = TypeVar("D_co", bound=Dataset, covariant=True)


@dataclass(frozen=True, repr=False)
class Account:
    """How a user's files were read, and what became of every row."""

    summary: dict[str, Any]
    """The account as `unskew check --json` prints it."""
    lines: list[str]
    """The account as text."""

    def __repr__(self) -> str:
        return "\n".join(self.lines)


@dataclass(frozen=True, eq=False)
class Reading(Generic[D_co]):
    """A data set, with a function that builds its Account on demand."""

    data: D_co
    account: Callable[[], Account]


@dataclass(frozen=True, kw_only=True)
class ImputeRequest:
    """The arguments of `unskew.impute`, apart from the data and its roles."""

    method: str
    model: Model | None
    """A fitted model of counts, in the place of a method."""
    table_options: Mapping[str, Any]
    """The options of multiple imputation that the user gave, such as `draws`."""
    settings: Mapping[str, Any]
    out: Path | None
    guard: bool
    seed: int
    device: str
    progress: Progress


@dataclass(frozen=True, kw_only=True)
class WeightRequest:
    """The arguments of `unskew.weights`, apart from the data, its roles and the output."""

    max_weight: float | None
    """A multiple of the average weight. None leaves it to the kind."""
    table_options: Mapping[str, Any]
    """Those that the user gave of `population`, and of the options that describe it."""
    seed: int


class Reader(ABC):
    """Reads one kind of data: logs, tables or count matrices."""

    key: ClassVar[str]
    """The key under which an experiment's `source` lists a user's files of this kind."""
    description: ClassVar[str]
    """A description of the kind, for messages."""
    task: ClassVar[str]
    """The task that is assumed before any rows are read."""
    roles: ClassVar[Collection[str]]
    """The column roles that this kind accepts."""
    files: ClassVar[Sequence[str]]
    """The keys of a `source` that name files. The first is the data itself."""
    published: ClassVar[Sequence[Published]]
    """The published data sets of this kind."""
    examples: ClassVar[Sequence[Callable[[], dict[str, Any]]]] = ()
    """Functions that simulate an example's tables. A function's name is its example's."""

    @abstractmethod
    def read(self, data: Any, roles: Mapping[str, Any]) -> Reading[Dataset]:
        """Read a user's file, frame or array."""

    def impute(self, data: Any, roles: Mapping[str, Any], request: ImputeRequest) -> Imputed:
        """Fill the gaps in a user's data, and return it in the form in which it came."""
        raise ConfigError("A log is filled by a model's scores. Use `unskew fit` and `predict`.")

    def weights(self, data: Any, roles: Mapping[str, Any], request: WeightRequest) -> pd.DataFrame:
        """Return a user's rows, with a `weight` by which they stand for their population."""
        raise ConfigError(f"Weights are for logs and tables, and this is {self.description}.")

    def with_accounting(self, reading: Reading[Any]) -> Dataset:
        """Return the data set with its row counts attached, for a report to show."""
        return reading.data

    def prepared(self, data: Any, positive: str | None, features: bool) -> Dataset:
        """Apply an experiment's positive rule and choice of features to a published data set."""
        return data

    def as_source(self, file: str, roles: Mapping[str, Any]) -> dict[str, Any]:
        """Express a file and its roles as the `source` section of an experiment."""
        return {self.key: {"file": file, **roles}}


def require_one_random_sample(file: object, flag_column: object) -> None:
    if file is not None and flag_column is not None:
        raise ConfigError(
            "Give the random sample once: as --random FILE or as --random-flag COLUMN, not both."
        )
