"""The rule that says which labels count as positive."""

import operator
import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from unskew.errors import ConfigError

_COMPARISONS = {
    ">=": operator.ge,
    ">": operator.gt,
    "<=": operator.le,
    "<": operator.lt,
    "==": operator.eq,
}


@dataclass(frozen=True)
class Threshold:
    comparison: str
    value: float

    @classmethod
    def parse(cls, rule: str) -> Self:
        match = re.fullmatch(r"(>=|<=|==|>|<|=)\s*(-?\d*\.?\d+(?:e[-+]?\d+)?)", str(rule).strip())
        if not match:
            raise ConfigError(
                f"Cannot read the positive rule {rule!r}. Give a comparison and a number, "
                "such as '>=4' or '==1', and quote it in a shell."
            )
        return cls("==" if match[1] == "=" else match[1], float(match[2]))

    def __call__(self, labels: np.ndarray) -> np.ndarray:
        return _COMPARISONS[self.comparison](labels, self.value)

    def __str__(self) -> str:
        return f"{self.comparison}{self.value}".removesuffix(".0")


IS_ONE = Threshold("==", 1)


def positive_rule(rule: str | None, *labels: np.ndarray) -> Threshold | None:
    """The given rule, or "1 is positive" for 0/1 labels. None means that the labels are ratings."""
    if rule is not None:
        return Threshold.parse(rule)
    return IS_ONE if all(map(is_binary, labels)) else None


def is_binary(labels: np.ndarray) -> bool:
    return bool(np.isin(labels, (0, 1)).all())
