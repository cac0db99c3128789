"""The light half of the door to a kind of data. Reading decides the task, and needs no torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from unskew.core.data import Dataset
from unskew.io.published import Published

D_co = TypeVar("D_co", bound=Dataset, covariant=True)


@dataclass(frozen=True, repr=False)
class Account:
    """How a user's files were read, and what became of every row."""

    summary: dict[str, Any]
    """As `unskew check --json` prints it."""
    lines: list[str]

    def __repr__(self) -> str:
        return "\n".join(self.lines)


@dataclass(frozen=True, eq=False)
class Reading(Generic[D_co]):
    data: D_co
    account: Callable[[], Account]


class Reader(ABC):
    key: ClassVar[str]
    """What an experiment's `source` calls a user's files of this kind."""
    what: ClassVar[str]
    """The kind in words, for messages."""
    task: ClassVar[str]
    """The task to ask before any rows are read."""
    roles: ClassVar[Collection[str]]
    files: ClassVar[Sequence[str]]
    """The keys of a `source` that name files. The first is the data itself."""
    published: ClassVar[Sequence[Published]]
    examples: ClassVar[Sequence[Callable[[], dict[str, Any]]]] = ()
    """Each is named for its example, and makes its tables, by name."""

    @abstractmethod
    def read(self, data: Any, roles: Mapping[str, Any]) -> Reading[Dataset]:
        """A user's file, frame or array."""

    def with_accounting(self, reading: Reading[Any]) -> Dataset:
        """The data set with its count of rows, for a report to show."""
        return reading.data

    def prepared(self, data: Any, positive: str | None, features: bool) -> Dataset:
        """A published data set, as an experiment asks for it."""
        return data

    def as_source(self, file: str, roles: Mapping[str, Any]) -> dict[str, Any]:
        """The same file and roles, as the `source` of an experiment."""
        return {self.key: {"file": file, **roles}}
