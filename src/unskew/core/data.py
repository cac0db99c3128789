"""The protocols that every kind's data sets and splits follow."""

from collections.abc import Mapping
from typing import Protocol

from unskew.io.stored import Storable


class Part(Protocol):
    """A set of rows, such as the test part of a split."""

    @property
    def digest(self) -> str:
        """A hash that changes with any of the rows."""


class Dataset(Storable, Protocol):
    """All the rows that a reader read."""

    @property
    def task(self) -> str:
        """The name of the task that it poses."""

    def sizes(self) -> dict[str, int]:
        """Count its rows, users and the like, to check against a publisher's figures."""


class Training(Part, Protocol):
    """All that a model may see. It has no test part, so fitting cannot leak."""


class Split(Storable, Protocol):
    """A data set that is divided into a training part and held-out parts."""

    @property
    def training(self) -> Training: ...

    def parts(self) -> Mapping[str, Part]: ...
