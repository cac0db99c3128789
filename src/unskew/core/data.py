"""What the code above the kinds of data may assume of a data set and of its splits."""

from collections.abc import Mapping
from typing import Protocol

from unskew.io.stored import Storable


class Part(Protocol):
    @property
    def digest(self) -> str:
        """Changes with any of its rows."""


class Dataset(Storable, Protocol):
    @property
    def task(self) -> str:
        """The name of the task that it poses."""

    def census(self) -> dict[str, int]:
        """Its sizes, to check against a publisher's."""


class Training(Part, Protocol):
    """All that a model may see. It has no test part, so fitting cannot leak."""


class Split(Storable, Protocol):
    @property
    def training(self) -> Training: ...

    def parts(self) -> Mapping[str, Part]: ...
