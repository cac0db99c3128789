"""A method that could not be trained. It takes the place of its models, so the others go on."""

import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from unskew.errors import TrainingError, UnskewError


@dataclass(frozen=True)
class Failure:
    label: str
    reason: str

    @classmethod
    def of(cls, label: str, error: Exception) -> Self:
        mendable = isinstance(error, UnskewError) and error.message
        return cls(label, mendable or "".join(traceback.format_exception(error)).strip())

    @property
    def is_a_bug(self) -> bool:
        return "Traceback (most recent call last)" in self.reason

    @property
    def sentence(self) -> str:
        return f"{self.label} failed. {self.reason.splitlines()[-1]}"


def error_for(failures: Iterable[Failure], remedy: str = "") -> Exception:
    failures = list(failures)
    message = "\n".join([*(f"{f.label} failed. {f.reason}" for f in failures), remedy]).strip()
    return (RuntimeError if any(f.is_a_bug for f in failures) else TrainingError)(message)
