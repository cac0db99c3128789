"""Skip patterns: questions that one answer to a gate question makes inapplicable.

Such cells are structurally missing, and must not be imputed. A user declares them with --skip.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from unskew.errors import ConfigError, DataError
from unskew.io import cells
from unskew.io.cells import level_key
from unskew.results.analysis import NONE
from unskew.tables.data.study import Skip, Study
from unskew.tables.imputation.associations import subsample

_RULE = re.compile(
    r"(?P<column>[^=]+?)(?:=(?P<implied>.+?))?\s+if\s+(?P<gate>[^=!<>]+)==?(?P<answer>.+)", re.I
)
_MAX_GATE_LEVELS = 8
_MAX_CANDIDATES = 2000
"""The most questions, and the most answers to gates, that detection compares."""
_MAX_ANSWERED_SHARE = 0.005
"""The share of the skipped rows that may have an answer all the same."""
_MIN_EXPECTED_ANSWERS = 15
"""With fewer answers expected in the skipped rows, having none could be chance."""


@dataclass(frozen=True)
class SuspectedSkip:
    """A skip pattern that the data suggests, and that the user has not declared."""

    column: str
    condition: str
    """Such as `ever_smoked=0`."""
    rows: int

    @property
    def sentence(self) -> str:
        """The warning, with the --skip rules that would declare the pattern."""
        rule = f"{self.column} if {self.condition}"
        rule_with_answer = f"{self.column}=ANSWER if {self.condition}"
        return (
            f"{self.column!r} is empty in the {self.rows:,} rows with {self.condition}, as a "
            f"skipped question is. If so, keep imputation out of them with --skip {rule!r}, or "
            f"give their answer: --skip {rule_with_answer!r}."
        )


def declare_skips(study: Study, rules: Iterable[str]) -> Study:
    """Add rules such as `smokes_now=0 if ever_smoked=0`, and fill in the answers they imply."""
    for rule in rules:
        if rule == NONE:
            continue
        parts = _RULE.fullmatch(rule.strip())
        if not parts:
            raise ConfigError(
                f"Cannot use --skip {rule!r}. Write it like 'pregnant if sex=male' or, if the "
                "answer is known, like 'smokes_now=0 if ever_smoked=0'."
            )
        column = study.column_index(parts["column"], "--skip")
        gate = study.column_index(parts["gate"], "--skip")
        if column in _upstream_gates(study, gate):
            raise ConfigError(f"--skip {rule!r} makes a question skip itself. Leave it out.")

        answer = study.code(gate, parts["answer"], "--skip")
        implied = np.nan
        if parts["implied"]:
            study, implied = _encode_implied_answer(study, column, parts["implied"].strip())
        skip = Skip(column=column, gate=gate, answer=answer, implied=implied)
        study = replace(study, skips=(*study.skips, skip))

    if not study.skips:
        return study
    return replace(study, values=study.with_skips_applied(study.values.copy()))


def detect_skips(study: Study) -> Iterator[SuspectedSkip]:
    """Detect undeclared skip patterns: answers to one question that leave another empty."""
    sample = subsample(study)
    if sample.limits:  # a value beyond a limit is an answer
        values = sample.values.copy()
        for column in sample.limits:
            values[column, sample.is_censored(column)] = np.inf
        sample = replace(sample, values=values)
    questions = np.flatnonzero(sample.gaps.sum(1) >= _MIN_EXPECTED_ANSWERS)[:_MAX_CANDIDATES]
    if not len(questions):
        return
    conditions = _candidate_conditions(sample)
    if not conditions:
        return

    meets = np.array([sample.values[gate] == answer for gate, answer in conditions])
    sizes = meets.sum(1)
    answered = ~np.isnan(sample.values[questions])
    # Questions × conditions: the answers in the rows that meet the condition, and the number
    # that the other rows' response rate would predict.
    n_answers = answered.astype(np.float32) @ meets.T.astype(np.float32)
    n_expected = answered.sum(1)[:, None] * sizes / (len(sample) - sizes)
    is_skip = (n_answers <= _MAX_ANSWERED_SHARE * sizes) & (n_expected >= _MIN_EXPECTED_ANSWERS)

    for column, is_candidate in zip(questions, is_skip, strict=True):
        unexplained = sample.gaps[column].copy()
        for index in sorted(np.flatnonzero(is_candidate), key=lambda index: -sizes[index]):
            if 2 * np.sum(meets[index] & unexplained) <= sizes[index]:
                continue  # wider conditions already explain half of its rows
            unexplained &= ~meets[index]
            gate, answer = conditions[index]
            yield SuspectedSkip(
                column=study.names[column],
                condition=_condition(study, gate, answer),
                rows=int(np.sum(study.gaps[column] & (study.values[gate] == answer))),
            )


def require_declared(study: Study, columns: Collection[int], rules: Collection[str]) -> None:
    """Ask about any of these columns that looks skipped. Imputing it could invent an effect."""
    if NONE in rules:
        return
    names = {study.names[column] for column in columns}
    for suspect in detect_skips(study):
        if suspect.column in names:
            raise DataError(f"{suspect.sentence} If they are true gaps, give --skip {NONE!r}.")


def leave_suspects_empty(study: Study, rules: Collection[str]) -> tuple[Study, list[str]]:
    """Treat what looks skipped as skipped, with no answer. Also return a warning for each."""
    if NONE in rules:
        return study, []
    conditions = {
        _condition(study, *pair): pair for pair in _candidate_conditions(subsample(study))
    }
    warnings = []
    for suspect in list(detect_skips(study)):
        column = study.names.index(suspect.column)
        gate, answer = conditions[suspect.condition]
        if column not in _upstream_gates(study, gate):
            skip = Skip(column=column, gate=gate, answer=answer)
            study = replace(study, skips=(*study.skips, skip))
            warnings.append(
                f"{suspect.sentence} For now they stay empty, and --skip {NONE!r} imputes them."
            )
    return study, warnings


def correct_imputed_gates(study: Study, values: np.ndarray) -> np.ndarray:
    """Correct, in place, each imputed gate that would skip a question which its row answered.

    The gate takes its commonest value among the rows that answered the question.
    """
    for skip in study.skips:
        answers = study.values[skip.column]
        answered = ~np.isnan(answers)
        gate = values[skip.gate]
        open_values = gate[answered & (gate != skip.answer)]
        if not len(open_values):
            continue
        imputed_as_skipping = study.gaps[skip.gate] & (gate == skip.answer)
        levels, counts = np.unique(open_values, return_counts=True)
        gate[imputed_as_skipping & answered & (answers != skip.implied)] = levels[counts.argmax()]
    return values


def _condition(study: Study, gate: int, answer: float) -> str:
    return f"{study.names[gate]}={study.format_value(gate, answer)}"


def _candidate_conditions(study: Study) -> list[tuple[int, float]]:
    """List every column and answer that could be a gate."""
    conditions = []
    for gate, answers in enumerate(study.support):
        if 1 < len(answers) <= _MAX_GATE_LEVELS and gate not in study.limits:
            conditions += [(gate, answer) for answer in answers]
    return conditions[:_MAX_CANDIDATES]


def _upstream_gates(study: Study, column: int) -> set[int]:
    """Return the column, and every question that decides whether it is asked."""
    gates = {column}
    for skip in study.skips:
        if skip.column == column:
            gates |= _upstream_gates(study, skip.gate)
    return gates


def _encode_implied_answer(study: Study, column: int, text: str) -> tuple[Study, float]:
    """Return the study and the answer's code. An answer that nobody gave becomes a new level."""
    levels = study.levels[column]
    if levels is None:
        number = float(cells.parse([text])[0][0])
        if np.isnan(number):
            raise ConfigError(f"--skip: {study.names[column]!r} holds numbers, and not {text!r}.")
        return study, number

    keys = [level_key(level) for level in levels]
    if level_key(text) in keys:
        return study, float(keys.index(level_key(text)))
    all_levels = list(study.levels)
    all_levels[column] = [*levels, text]
    return replace(study, levels=all_levels), float(len(levels))
