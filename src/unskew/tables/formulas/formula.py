"""From `y ~ x + C(site)` to the columns of a regression.

formulaic only parses: it expands `*`, `:` and `-` into terms. Its evaluator, which would run
their text as Python, is never called.
"""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import product
from typing import Literal, TypeAlias

import numpy as np

from unskew.errors import ConfigError, suggest
from unskew.tables.data.study import Study
from unskew.tables.formulas.expressions import (
    Expression,
    called,
    column_of,
    constant,
    named,
    number,
    observed,
    syntax_of,
)
from unskew.tables.formulas.factors import Factor, factor

Family: TypeAlias = Literal["linear", "logistic", "poisson", "cox"]
_FAMILIES: dict[str, Family] = {
    "linear": "linear",
    "logistic": "logistic",
    "poisson": "poisson",
    "cox": "cox",
    "gaussian": "linear",
    "binomial": "logistic",
}
_Parsed: TypeAlias = dict[str, ast.expr]
"""A term's factors, under their text."""


@dataclass(frozen=True)
class Formula:
    """A regression, as functions of a table's columns."""

    text: str
    family: Family
    outcome: Expression
    """For a Cox model, whether the event happened."""
    columns: list[Expression]
    terms: list[list[Factor]] = field(default_factory=list)
    outcome_factor: Factor | None = None
    time: Expression | None = None
    offset: Expression | None = None
    strata: Expression | None = None

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def outcome_needs(self) -> frozenset[int]:
        return self.outcome.needs | (self.time.needs if self.time else frozenset())

    @property
    def needs(self) -> list[int]:
        features = *self.columns, self.offset, self.strata
        return sorted(self.outcome_needs.union(*(f.needs for f in features if f)))


def matrix(features: Sequence[Expression], values: np.ndarray) -> np.ndarray:
    """Rows × features."""
    return np.stack([np.broadcast_to(f(values), values.shape[1]) for f in features], 1, dtype=float)


def formula_of(formula: str, study: Study, family: str | None = None) -> Formula:
    if family is not None and family.lower() not in _FAMILIES:
        raise ConfigError(f"There is no --family {family!r}. {suggest(family, _FAMILIES)}")
    (name, left), terms = _parse(formula, study)
    wanted = None if family is None else _FAMILIES[family.lower()]
    if wanted is not None and (wanted == "cox") != (called(left) == "Surv"):
        raise ConfigError("A Cox model, and no other, is written 'Surv(time, event) ~ x'.")
    special: dict[str, Expression] = {}
    for term in list(terms):
        match list(term.values()):
            case [ast.Call(ast.Name("offset" | "strata" as kind), [inner], [])]:
                if kind in special or (kind == "strata" and called(left) != "Surv"):
                    raise ConfigError("A formula takes one offset(), and for Cox one strata().")
                at = named(inner, study) if kind == "strata" else None
                special[kind] = number(inner, study) if at is None else column_of(study, at)
                observed(special[kind], study)
                terms.remove(term)
    outcome_factor = None
    match left:
        case ast.Call(ast.Name("Surv"), [time, event], []):
            wanted, special["time"] = "cox", number(time, study)
            observed(special["time"], study)
            if (at := named(event, study)) is not None and (words := study.levels[at]):
                raise ConfigError(
                    f"Say which value of {study.names[at]!r} is the event, as in "
                    f"Surv({ast.unparse(time)}, {ast.unparse(event)} == {words[0]!r})."
                )
            outcome = _yes_or_no(ast.unparse(event), event, study)
            terms = [{}, *(term for term in terms if term)]  # the baseline hazard is its intercept
        case _:
            outcome_factor = factor(name, left, study)
            outcome, wanted = _outcome(name, left, outcome_factor, wanted, study)
    columns, factors = _columns(terms, study)
    columns = columns[1:] if wanted == "cox" else columns
    if not columns:
        raise ConfigError(f"{formula!r} has no term to estimate. Add one after the ~.")
    return Formula(formula, wanted, outcome, columns, factors, outcome_factor, **special)


def _parse(formula: str, study: Study) -> tuple[tuple[str, ast.expr], list[_Parsed]]:
    import formulaic
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    advice = "Write it like 'y ~ x + C(site)', with backticks around a name that has spaces."
    # A formula's own ** crosses terms. Of one column, it would silently give that column.
    outside, raised = _outside_calls(formula), r"\s*(?:\*\*|\^)\s*"
    if power := re.search(rf"(\w[\w.]*){raised}(\d+)", outside):
        raise ConfigError(f"For a power of a column, write I({power[1]}**{power[2]}).")
    if "|" in outside:
        raise ConfigError("A formula has no random effects. For clustered errors, give --group.")
    if re.search(rf"[).]{raised}(\d\d|[5-9])", outside):  # expanding it would never end
        raise ConfigError(f"{formula!r} raises a sum to a power above 4. Write fewer terms.")
    try:
        parsed = formulaic.Formula(
            formula.replace("`1`", "Q('1')"),  # an array's first column, and no intercept
            _parser=DefaultFormulaParser(feature_flags={"twosided"}),
            _context={"__formulaic_variables_available__": study.names},
        )
    except (FormulaicError, SyntaxError, ValueError, RecursionError) as error:
        cause = str(error).partition("\n")[0].partition(" (<unknown>")[0].rstrip(".")
        raise ConfigError(f"Cannot read the formula {formula!r}: {cause}. {advice}") from None
    if not hasattr(parsed, "lhs") or len(parsed.lhs) != 1 or len(parsed.lhs[0].factors) != 1:
        raise ConfigError(f"The formula {formula!r} needs one outcome before a ~. {advice}")
    (left,), right = (
        [
            {
                f.expr: syntax_of(f"`{f.expr}`" if f.eval_method.value == "lookup" else f.expr)
                for f in term.factors
                if f.expr != "1"
            }
            for term in side
        ]
        for side in (parsed.lhs, parsed.rhs)
    )
    if not left or any(left.keys() & term.keys() for term in right):
        raise ConfigError(f"The outcome of {formula!r} must be a column, and only before the ~.")
    return next(iter(left.items())), right


def _outside_calls(formula: str) -> str:
    """The formula without its quoted names and the arguments of its functions."""
    depth, kept = 0, ""
    for token in re.findall(r"`[^`]*`|\w\(|.", formula, re.S):
        if depth:
            depth += token.endswith("(") - (token == ")")
        else:
            depth = int(token != "(" and token.endswith("("))
            kept += "x" if token.startswith("`") else token[0]
    return kept


def _columns(terms: list[_Parsed], study: Study) -> tuple[list[Expression], list[list[Factor]]]:
    """As in R, a category loses its first level where a simpler term already stands for it."""
    known = {name: factor(name, node, study) for term in terms for name, node in term.items()}
    spanned: set[frozenset[str]] = set()
    columns: list[Expression] = []
    for term in terms:
        own = frozenset(term)
        parts = [known[n].beside_base if own - {n} in spanned else known[n].alone for n in term]
        columns += [
            reduce(Expression.times, reversed(chosen)) if chosen else constant(1, "Intercept")
            for chosen in product(*reversed(parts))
        ]
        spanned.add(own)
        if len(term) == 1 and known[next(iter(term))].scale == "categories":
            spanned.add(frozenset())
    return columns, [[known[name] for name in term] for term in terms if term]


def _outcome(
    name: str, node: ast.expr, outcome: Factor, family: Family | None, study: Study
) -> tuple[Expression, Family]:
    if outcome.scale == "categories":
        return _yes_or_no(name, node, study), family or "logistic"
    feature = outcome.alone[0]
    values = np.unique(observed(feature, study))
    if len(values) == 1:
        raise ConfigError(f"The outcome {name} is {values[0]:g} in every row that has it.")
    if family == "logistic" or (family is None and len(values) == 2):
        return _yes_or_no(name, node, study), "logistic"
    if family == "poisson" and values[0] < 0:
        raise ConfigError(f"A Poisson model needs counts, and {name} is as low as {values[0]:g}.")
    return feature, family or "linear"


def _yes_or_no(name: str, node: ast.expr, study: Study) -> Expression:
    """1 for the higher of two numbers or the later of two words. Its name says which that is."""
    read = factor(name, node, study)
    if read.scale == "categories":
        if len(read.alone) == 2:
            return read.alone[1]
        count = len(read.alone)
    else:
        values = np.unique(observed(read.alone[0], study))
        if set(values) in ({0, 1}, {1}):
            return read.alone[0]
        if (count := len(values)) == 2:
            return read.alone[0].equals(values[1], f"{name}[{values[1]:g}]")
    raise ConfigError(
        f"The outcome {name} must have two values, and has {count:,}. "
        "Say which count, as in I(stage == 'severe') or I(score >= 3)."
    )
