"""Build the outcome and the design matrix of a regression from `y ~ x + C(site)`."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations, product
from typing import Literal, TypeAlias

import numpy as np

from unskew.errors import ConfigError, suggest
from unskew.tables.data.study import Study
from unskew.tables.formulas.expressions import (
    Expression,
    column_index,
    constant,
    function_name,
    interpret,
    observed_values,
    variable,
)
from unskew.tables.formulas.factors import Factor, encode_factor
from unskew.tables.formulas.parser import ParsedTerm, parse_formula

Family: TypeAlias = Literal["linear", "logistic", "poisson", "cox"]
_FAMILIES: dict[str, Family] = {
    "linear": "linear",
    "logistic": "logistic",
    "poisson": "poisson",
    "cox": "cox",
    "gaussian": "linear",
    "binomial": "logistic",
}


@dataclass(frozen=True, kw_only=True)
class Formula:
    """A regression model, as functions of a table's columns."""

    text: str
    family: Family
    outcome: Expression
    """The response. For a Cox model, it is the event indicator."""
    columns: list[Expression]
    """The columns of the design matrix."""
    terms: list[list[Factor]]
    """The factors of each term but the intercept."""
    term_columns: dict[str, list[int]]
    """By each term's name, the positions of its columns."""
    outcome_factor: Factor | None
    """How the outcome is encoded. None for a Cox model."""
    time: Expression | None
    """The follow-up time of a Cox model."""
    offset: Expression | None
    strata: Expression | None

    @property
    def names(self) -> list[str]:
        """The names of the coefficients."""
        return [column.name for column in self.columns]

    @property
    def outcome_variables(self) -> frozenset[int]:
        """The table's columns that the left-hand side reads."""
        if self.time is None:
            return self.outcome.variables
        return self.outcome.variables | self.time.variables

    @property
    def variables(self) -> list[int]:
        """The table's columns that either side reads, in order."""
        variables = set(self.outcome_variables)
        for expression in [*self.columns, self.offset, self.strata]:
            if expression is not None:
                variables |= expression.variables
        return sorted(variables)

    @property
    def factors(self) -> list[Factor]:
        """The factors of the right-hand side, each once."""
        return list({factor.name: factor for term in self.terms for factor in term}.values())

    @property
    def categories(self) -> set[int]:
        """The table's columns that the right-hand side takes as categories."""
        factors = [factor for factor in self.factors if factor.scale == "categorical"]
        return {factor.column for factor in factors if factor.column is not None}

    def moved(self, columns: Mapping[int, int]) -> "Formula":
        """Return the same model for a table that has each column at another position."""
        return replace(
            self,
            outcome=self.outcome.moved(columns),
            columns=[column.moved(columns) for column in self.columns],
            terms=[[factor.moved(columns) for factor in term] for term in self.terms],
            outcome_factor=self.outcome_factor and self.outcome_factor.moved(columns),
            time=self.time and self.time.moved(columns),
            offset=self.offset and self.offset.moved(columns),
            strata=self.strata and self.strata.moved(columns),
        )

    def offset_values(self, values: np.ndarray) -> np.ndarray:
        """Return each row's offset, which is zero if the formula has none."""
        if self.offset is None:
            return np.zeros(values.shape[1])
        return self.offset(values)

    def strata_values(self, values: np.ndarray) -> np.ndarray:
        """Return each row's stratum, which is zero if the formula has none."""
        if self.strata is None:
            return np.zeros(values.shape[1])
        return self.strata(values)


def build_formula(formula: str, study: Study, family: str | None = None) -> Formula:
    """Build the model that `formula` describes. Without a `family`, the outcome decides it."""
    if family is not None and family.lower() not in _FAMILIES:
        raise ConfigError(f"There is no --family {family!r}. {suggest(family, _FAMILIES)}")
    parsed = parse_formula(formula, study.names)
    is_survival = function_name(parsed.outcome) == "Surv"
    model_family = None
    if family is not None:
        model_family = _FAMILIES[family.lower()]
        if (model_family == "cox") != is_survival:
            raise ConfigError("A Cox model, and no other, is written 'Surv(time, event) ~ x'.")
    terms, specials = _separate_specials(parsed.terms, is_survival, study)

    time = None
    outcome_factor = None
    match parsed.outcome:
        case ast.Call(ast.Name("Surv"), [time_node, event_node], []):
            model_family = "cox"
            time, outcome = _survival_outcome(time_node, event_node, study)
            # The baseline hazard acts as the intercept: it shapes the contrasts, and has no column.
            terms = [{}] + [term for term in terms if term]
        case _:
            outcome_factor = encode_factor(parsed.outcome_name, parsed.outcome, study)
            outcome, model_family = _outcome_and_family(
                parsed.outcome_name, outcome_factor, model_family, study
            )

    factors = {
        name: encode_factor(name, node, study) for term in terms for name, node in term.items()
    }
    columns: list[Expression] = []
    term_columns = {}
    for term, expanded in zip(terms, _expand_terms(terms, factors), strict=True):
        if term:
            term_columns[":".join(term)] = list(range(len(columns), len(columns) + len(expanded)))
        if term or model_family != "cox":
            columns += expanded
    if not columns:
        raise ConfigError(f"{formula!r} has no term to estimate. Add one after the ~.")
    return Formula(
        text=formula,
        family=model_family,
        outcome=outcome,
        columns=columns,
        terms=[[factors[name] for name in term] for term in terms if term],
        term_columns=term_columns,
        outcome_factor=outcome_factor,
        time=time,
        offset=specials.get("offset"),
        strata=specials.get("strata"),
    )


def _separate_specials(
    terms: list[ParsedTerm], is_survival: bool, study: Study
) -> tuple[list[ParsedTerm], dict[str, Expression]]:
    """Return the terms that have coefficients, and any `offset()` and `strata()` by that name."""
    ordinary = []
    specials: dict[str, Expression] = {}
    for term in terms:
        match list(term.values()):
            case [ast.Call(ast.Name("offset" | "strata" as kind), [argument], [])]:
                if kind in specials or (kind == "strata" and not is_survival):
                    raise ConfigError("A formula takes one offset(), and for Cox one strata().")
                column = column_index(argument, study)
                if kind == "strata" and column is not None:
                    specials[kind] = variable(study, column)  # it may be categorical
                else:
                    specials[kind] = interpret(argument, study)
                observed_values(specials[kind], study)  # refuses undefined values
            case _:
                ordinary.append(term)
    return ordinary, specials


def _expand_terms(terms: list[ParsedTerm], factors: dict[str, Factor]) -> list[list[Expression]]:
    """Return each term's columns of the design matrix, without any that earlier terms span."""
    spanned: set[frozenset[str]] = set()
    expanded = []
    for term in terms:
        categorical = [name for name in term if factors[name].scale == "categorical"]
        numeric = frozenset(term).difference(categorical)
        # A term spans its numbers times the contrasts of every subset of its categories.
        subsets = [
            subset
            for size in range(len(categorical) + 1)
            for subset in combinations(categorical, size)
            if numeric.union(subset) not in spanned
        ]
        spanned.update(numeric.union(subset) for subset in subsets)

        columns = []
        for is_full in _merge_subsets(subsets):
            encodings = []
            for name in term:
                if name in numeric or is_full.get(name):
                    encodings.append(factors[name].full_rank)
                elif name in is_full:
                    encodings.append(factors[name].reduced_rank)
            if not encodings:
                columns.append(constant(1, "Intercept"))
                continue
            # Reversed, so that the first factor's levels vary fastest, as in R.
            for combination in product(*reversed(encodings)):
                columns.append(reduce(Expression.interact, reversed(combination)))
        expanded.append(columns)
    return expanded


def _merge_subsets(subsets: list[tuple[str, ...]]) -> list[dict[str, bool]]:
    """Write `a` and `a:b`, with b's contrasts, as `a:b` with all of b's levels, as patsy does.

    Each part of the result says, for each of its factors, whether it has all levels.
    """
    parts = [dict.fromkeys(subset, False) for subset in subsets]
    while True:
        for short, long in combinations(parts, 2):
            extra = long.keys() - short.keys()
            if len(extra) == 1 and long == short | dict.fromkeys(extra, False):
                long[extra.pop()] = True
                parts.remove(short)
                break
        else:
            return parts


def _survival_outcome(
    time_node: ast.expr, event_node: ast.expr, study: Study
) -> tuple[Expression, Expression]:
    """Return the follow-up time and the event indicator of `Surv(time, event)`."""
    time = interpret(time_node, study)
    observed_values(time, study)  # refuses undefined values

    event_name = ast.unparse(event_node)
    column = column_index(event_node, study)
    if column is not None and (levels := study.levels[column]):
        raise ConfigError(
            f"Say which value of {study.names[column]!r} is the event, as in "
            f"Surv({ast.unparse(time_node)}, {event_name} == {levels[0]!r})."
        )
    return time, _binary_outcome(event_name, encode_factor(event_name, event_node, study), study)


def _outcome_and_family(
    name: str, factor: Factor, family: Family | None, study: Study
) -> tuple[Expression, Family]:
    """Return the response and the family, which by default is logistic or linear."""
    if factor.scale == "categorical":
        return _binary_outcome(name, factor, study), family or "logistic"

    outcome = factor.full_rank[0]
    values = np.unique(observed_values(outcome, study))
    if len(values) == 1:
        raise ConfigError(f"The outcome {name} is {values[0]:g} in every row that has it.")
    if family == "logistic" or (family is None and len(values) == 2):
        return _binary_outcome(name, factor, study), "logistic"
    if family == "poisson" and values[0] < 0:
        raise ConfigError(f"A Poisson model needs counts, and {name} is as low as {values[0]:g}.")
    return outcome, family or "linear"


def _binary_outcome(name: str, factor: Factor, study: Study) -> Expression:
    """Code the higher of two numbers, or the later of two levels, as 1. The name says which."""
    if factor.scale == "categorical":
        n_values = len(factor.full_rank)
        if n_values == 2:
            return factor.full_rank[1]
    else:
        outcome = factor.full_rank[0]
        values = np.unique(observed_values(outcome, study))
        n_values = len(values)
        if set(values) in ({0, 1}, {1}):  # all ones: survival times with no censoring
            return outcome
        if n_values == 2:
            return outcome.indicator(values[1], f"{name}[{values[1]:g}]")
    raise ConfigError(
        f"The outcome {name} must have two values, and has {n_values:,}. "
        "Say which count, as in I(stage == 'severe') or I(score >= 3)."
    )
