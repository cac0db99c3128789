"""Questions that some rows were never asked: find them, and take a user's word for them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from unskew.errors import ConfigError
from unskew.io import cells
from unskew.io.cells import level_key
from unskew.tables.data.study import Skip, Study
from unskew.tables.imputation.associations import sampled

_RULE = re.compile(
    r"(?P<column>[^=]+?)(?:=(?P<implied>.+?))?\s+if\s+(?P<gate>[^=!<>]+)==?(?P<answer>.+)", re.I
)
_MOST_ANSWERS = 8
"""Of a question that could be a gate."""
_MOST_TRIED = 2000
_STRAYS = 0.005
"""The share of skipped rows that may have an answer all the same."""
_FEWEST_EXPECTED = 15
"""With fewer answers expected of those rows, having none could be chance."""


@dataclass(frozen=True)
class Skipped:
    """A question that seems not to have been asked of some rows."""

    column: str
    condition: str
    """Such as `ever_smoked=0`."""
    rows: int

    @property
    def sentence(self) -> str:
        rule, answered = f"{self.column} if {self.condition}", f"{self.column}=ANSWER"
        return (
            f"{self.column!r} is empty in the {self.rows:,} rows with {self.condition}, as a "
            f"skipped question is. If so, keep imputation out of them with --skip {rule!r}, or "
            f"give their answer: --skip {answered + rule.removeprefix(self.column)!r}."
        )


def declared(study: Study, rules: Iterable[str]) -> Study:
    """The study with rules such as `smokes_now=0 if ever_smoked=0`, and the answers they imply."""
    for rule in rules:
        if not (parts := _RULE.fullmatch(rule.strip())):
            raise ConfigError(
                f"Cannot use --skip {rule!r}. Write it like 'pregnant if sex=male' or, if the "
                "answer is known, like 'smokes_now=0 if ever_smoked=0'."
            )
        column, gate = (study.place(parts[name], "--skip") for name in ("column", "gate"))
        if column in _gates_of(study, gate):
            raise ConfigError(f"--skip {rule!r} makes a question skip itself. Leave it out.")
        answer, implied = study.code(gate, parts["answer"], "--skip"), np.nan
        if parts["implied"]:
            study, implied = _with_answer(study, column, parts["implied"].strip())
        study = replace(study, skips=(*study.skips, Skip(column, gate, answer, implied)))
    if not study.skips:
        return study
    return replace(study, values=study.with_skips_applied(study.values.copy()))


def found(study: Study) -> Iterator[Skipped]:
    """Skips that nobody declared: answers to one question that leave another empty."""
    sample = sampled(study)
    gappy = np.flatnonzero(sample.gaps.sum(1) >= _FEWEST_EXPECTED)[:_MOST_TRIED]
    gates = [
        (gate, answer)
        for gate, support in enumerate(sample.support if len(gappy) else ())
        for answer in (support if 1 < len(support) <= _MOST_ANSWERS else ())
    ][:_MOST_TRIED]
    if not gates:
        return
    given = np.array([sample.values[gate] == answer for gate, answer in gates])
    answered, sizes = ~np.isnan(sample.values[gappy]), given.sum(1)
    silent = answered.astype(np.float32) @ given.T.astype(np.float32) <= _STRAYS * sizes
    expected = answered.sum(1)[:, None] * sizes / (len(sample) - sizes)
    for column, likely in zip(gappy, silent & (expected >= _FEWEST_EXPECTED), strict=True):
        unexplained = sample.gaps[column].copy()
        for at in sorted(np.flatnonzero(likely), key=lambda at: -sizes[at]):
            if 2 * np.sum(given[at] & unexplained) > sizes[at]:  # or a wider gate stands for it
                unexplained &= ~given[at]
                gate, answer = gates[at]
                rows = int(np.sum(study.gaps[column] & (study.values[gate] == answer)))
                condition = f"{study.names[gate]}={study.spelt(gate, answer)}"
                yield Skipped(study.names[column], condition, rows)


def with_open_gates(study: Study, values: np.ndarray) -> np.ndarray:
    """A row that answered a question was asked it. So mend a gate that was filled otherwise."""
    for skip in study.skips:
        answers, gate = study.values[skip.column], values[skip.gate]
        wrong = study.gaps[skip.gate] & (gate == skip.answer) & ~np.isnan(answers)
        if len(others := gate[~np.isnan(answers) & (gate != skip.answer)]):
            kinds, counts = np.unique(others, return_counts=True)
            gate[wrong & (answers != skip.implied)] = kinds[counts.argmax()]
    return values


def _gates_of(study: Study, column: int) -> set[int]:
    """The column, and every question that decides whether it is asked."""
    return {column}.union(*(_gates_of(study, s.gate) for s in study.skips if s.column == column))


def _with_answer(study: Study, column: int, text: str) -> tuple[Study, float]:
    """An implied answer may be one that nobody gave, such as 0 cigarettes or "never"."""
    if (levels := study.levels[column]) is None:
        if np.isnan(number := float(cells.parse([text])[0][0])):
            raise ConfigError(f"--skip: {study.names[column]!r} holds numbers, and not {text!r}.")
        return study, number
    keys = [level_key(level) for level in levels]
    if level_key(text) in keys:
        return study, float(keys.index(level_key(text)))
    extended = [*study.levels[:column], [*levels, text], *study.levels[column + 1 :]]
    return replace(study, levels=extended), float(len(levels))
