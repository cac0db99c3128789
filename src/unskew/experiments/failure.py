"""Record a method that could not be trained, so that the other methods can go on."""

import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from unskew.errors import TrainingError, UnskewError


@dataclass(frozen=True)
class Failure:
    """Stands in for the models of a method that failed."""

    label: str
    reason: str
    """The message of an error that the user can mend, or else a traceback."""

    @classmethod
    def of(cls, label: str, error: Exception) -> Self:
        if isinstance(error, UnskewError) and error.message:
            return cls(label, error.message)
        return cls(label, "".join(traceback.format_exception(error)).strip())

    @property
    def is_a_bug(self) -> bool:
        return "Traceback (most recent call last)" in self.reason

    @property
    def sentence(self) -> str:
        return f"{self.label} failed. {self.reason.splitlines()[-1]}"


def error_for(failures: Iterable[Failure], remedy: str = "") -> Exception:
    """Combine failures into one error. If any is a bug, it is not shown as the user's fault."""
    failures = list(failures)
    lines = [f"{failure.label} failed. {failure.reason}" for failure in failures]
    message = "\n".join([*lines, remedy]).strip()
    if any(failure.is_a_bug for failure in failures):
        return RuntimeError(message)
    return TrainingError(message)
