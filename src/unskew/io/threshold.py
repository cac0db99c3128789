"""The rule that says which labels count as positive."""

import operator
import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from unskew.errors import ConfigError, DataError, suggest
from unskew.io import cells
from unskew.io.schema import spelling_key
from unskew.io.table import Table

_COMPARISONS = {
    ">=": operator.ge,
    ">": operator.gt,
    "<=": operator.le,
    "<": operator.lt,
    "==": operator.eq,
}
_NUMBER = r"-?\d*\.?\d+(?:e[-+]?\d+)?"


@dataclass(frozen=True)
class Threshold:
    comparison: str
    value: float
    names: str | None = None
    """Or the positive labels themselves, as in cart,purchase. They are read as 1, others as 0."""

    @classmethod
    def parse(cls, rule: str) -> Self:
        text = as_text(rule)
        if match := re.fullmatch(rf"(>=|<=|==|>|<|=|)\s*({_NUMBER})", text):
            return cls(match[1] if match[1] in _COMPARISONS else "==", float(match[2]))
        # A label's name may start like a comparison, as >50K does.
        if not re.match(r"=*\s*([^\s<>=!≤≥]|[<>≤≥]=?\s*\d+\s*[^\W\d])", text):
            raise ConfigError(
                f"Cannot read the positive rule {rule!r}. Give a comparison and a number, such as "
                "'>=4', in quotes in a shell. Or name the labels, as in cart,purchase."
            )
        return cls("==", 1, text.lstrip("= "))

    def __call__(self, labels: np.ndarray) -> np.ndarray:
        return _COMPARISONS[self.comparison](labels, self.value)

    def __str__(self) -> str:
        return self.names or f"{self.comparison}{self.value}".removesuffix(".0")


IS_ONE = Threshold("==", 1)


def as_text(rule: object) -> str:
    """In Python, a rule may also be a label or a list of them."""
    return ",".join(map(str, rule)) if isinstance(rule, list | tuple | set) else str(rule).strip()


def positive_rule(rule: str | None, *labels: np.ndarray) -> Threshold | None:
    """The given rule, or "1 is positive" for 0/1 labels. None means that the labels are ratings."""
    if rule is None:
        return IS_ONE if all(map(is_binary, labels)) else None
    parsed = Threshold.parse(rule)
    if parsed.names and not all(map(is_binary, labels)):
        raise ConfigError(
            f"The labels are numbers, so give a positive rule such as '>=4': {rule!r}"
        )
    is_bare_number = re.fullmatch(_NUMBER, str(rule).strip())
    if is_bare_number and any((part > parsed.value).any() for part in labels):
        raise ConfigError(
            f"--positive {str(rule)!r} could mean that label or all from it up. Give a "
            f"comparison, such as '>={rule}' or '=={rule}'."
        )
    return parsed


def is_binary(labels: np.ndarray) -> bool:
    return bool(np.isin(labels, (0, 1)).all())


def labels_under(table: Table, rule: str | None, strict: bool = False) -> np.ndarray:
    """The labels as numbers. With `strict`, each label that the rule names must occur."""
    if rule is not None and (names := Threshold.parse(rule).names):
        return are_named(table, names, strict).astype(float)
    numbers, gaps = table.parsed("label")
    if 2 * np.sum(np.isnan(numbers) & ~gaps) > len(numbers):
        uses = table.frame["label"].value_counts()
        commonest, *_, rarest = [str(word).strip()[:40] for word in uses.index[uses > 0]] * 2
        if commonest[:1].isalpha():
            raise DataError(
                f"{table.origin}, column {table.columns['label']!r} holds words, such as "
                f"{commonest!r}. Name the positive ones, as in --positive {rarest!r}."
            )
    table.refuse("label", ~np.isfinite(numbers), "a finite number, such as 1234.5")
    return numbers


def are_named(table: Table, names: str, strict: bool) -> np.ndarray:
    """Whether each row's label is one of `names`, which commas separate."""
    codes, distinct = cells.distinct(table.frame["label"])
    labels = table.labels.get("label", {})
    texts = [labels.get(text, text) for text in map(cells.text_of, distinct)]
    keys = _keys(texts)
    positives = [names] if _keys([names])[0] in keys else [n.strip() for n in names.split(",")]
    for name, key in zip(positives, _keys(positives), strict=True):
        if strict and key not in keys:
            where = f"{table.origin}, column {table.columns['label']!r}"
            raise ConfigError(f"{where} has no label {name!r}. {suggest(name, sorted(texts))}")
    return np.append(np.isin(keys, _keys(positives)), False)[codes]


def _keys(labels: list[str]) -> list[str]:
    """Whatever their case. 4 is 4.0, and yes is 1 or true."""
    keys = [spelling_key(label) for label in labels]
    answers = {"yes": "1", "true": "1", "no": "0", "false": "0"}
    return [answers.get(key, key) for key in keys]
