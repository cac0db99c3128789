"""Encode the factors of a formula's terms: numbers, categories and splines."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, TypeAlias

import numpy as np
from scipy.interpolate import BSpline

from unskew.errors import ConfigError
from unskew.tables.data.study import Study
from unskew.tables.formulas.expressions import (
    Expression,
    column_index,
    function_name,
    interpret,
    observed_values,
    unsupported_error,
    variable,
)

Scale: TypeAlias = Literal["linear", "log", "categorical", "count"]
"""How a variable enters a model. A count is the outcome of a Poisson model."""

_MAX_LEVELS = 200
_LOGARITHMS = ("log", "log2", "log10")
_SPLINE_DEGREE = 3


@dataclass(frozen=True)
class Factor:
    """One factor of a term, such as `C(site)` in `x:C(site)`, as columns of a design matrix."""

    reduced_rank: list[Expression]
    """Its columns in a model that also has the term without it: treatment contrasts."""
    full_rank: list[Expression]
    """Its columns otherwise: for a category, a dummy variable for every level."""
    column: int | None = None
    """The table's column, if the factor is just that column on `scale`."""
    scale: Scale = "linear"
    name: str = ""
    reference: float | None = None
    """The level that a category's contrasts are set against."""

    @property
    def variables(self) -> frozenset[int]:
        return self.full_rank[0].variables

    def moved(self, columns: Mapping[int, int]) -> "Factor":
        """Return the same factor for a table that has each column at another position."""
        moved = replace(
            self,
            reduced_rank=[expression.moved(columns) for expression in self.reduced_rank],
            full_rank=[expression.moved(columns) for expression in self.full_rank],
        )
        if self.column is None:
            return moved
        return replace(moved, column=columns[self.column])


def encode_factor(name: str, node: ast.expr, study: Study) -> Factor:
    """Encode the factor that the formula writes as `name`, and that parses as `node`."""
    column = column_index(node, study)
    if column is not None and (study.levels[column] is not None or column in study.answers):
        return _encode_categorical(name, node, None, study)

    function = function_name(node)
    match node:
        case ast.Call(_, [argument, *options], keywords) if function in ("C", "factor"):
            reference = _read_option(name, options, keywords)
            return _encode_categorical(name, argument, reference, study)
        case ast.Call(_, [argument, *options], keywords) if function == "bs":
            source = interpret(argument, study)
            knots = _read_knots(name, options, keywords, observed_values(source, study))
            return _encode_spline(name, source, knots)

    expression = interpret(node, study).apply(np.asarray, name)
    observed_values(expression, study)  # refuses undefined values
    if isinstance(node, ast.Call) and function in (*_LOGARITHMS, "center", "scale"):
        column = column_index(node.args[0], study)
    scale: Scale = "linear"
    if function in _LOGARITHMS:
        scale = "log"
    return Factor([expression], [expression], column=column, scale=scale, name=name)


def _read_option(name: str, arguments: list[ast.expr], keywords: list[ast.keyword]) -> str | None:
    """Return the one option of C or bs: `'b'`, `ref='b'`, `Treatment('b')` or `df=4`."""
    if any(keyword.arg not in ("ref", "reference", "df") for keyword in keywords):
        raise unsupported_error(name)
    match arguments + [keyword.value for keyword in keywords]:
        case []:
            return None
        case [ast.Constant(value)]:
            return str(value)
        case [ast.Call(ast.Name("Treatment"), inner_arguments, inner_keywords)]:
            return _read_option(name, inner_arguments, inner_keywords)
    raise unsupported_error(name)


def _encode_categorical(name: str, node: ast.expr, reference: str | None, study: Study) -> Factor:
    """Code the levels as dummy variables. By default, the first is the reference level."""
    column = column_index(node, study)
    if column is None:
        source = interpret(node, study)
    else:
        source = variable(study, column)

    levels = np.unique(observed_values(source, study)).tolist()
    if not 1 < len(levels) <= _MAX_LEVELS:
        raise ConfigError(
            f"{name} has {len(levels):,} categories, and needs from 2 to {_MAX_LEVELS}. "
            "Leave it out, or for clusters give --group."
        )
    if column is None:
        labels = [f"{level:g}" for level in levels]
    else:
        labels = [study.format_value(column, level) for level in levels]

    if reference is None:
        reference_level = levels[0]
    elif column is None:
        reference_level = None  # the levels of a computed factor cannot be named
    else:
        reference_level = study.code(column, reference, name)
    if reference_level not in levels:
        raise ConfigError(f"{name}: no row has {reference!r}. Choose from {', '.join(labels)}.")

    contrasts = []
    dummies = []
    for level, label in zip(levels, labels, strict=True):
        dummies.append(source.indicator(level, f"{name}[{label}]"))
        if level != reference_level:
            contrasts.append(source.indicator(level, f"{name}[T.{label}]"))
    return Factor(
        contrasts, dummies, column=column, scale="categorical", name=name, reference=reference_level
    )


def _read_knots(
    name: str, arguments: list[ast.expr], keywords: list[ast.keyword], observed: np.ndarray
) -> np.ndarray:
    """Return a spline's knots with its two ends: those of `knots=`, or `df=` at quantiles."""
    if arguments or [keyword.arg for keyword in keywords] != ["knots"]:
        option = _read_option(name, arguments, keywords)
        if option is None or not option.isdecimal() or not 3 <= int(option) <= 20:
            raise ConfigError(
                f"{name} needs from 3 to 20 degrees of freedom, as in bs(age, df=4), or its knots, "
                "as in bs(age, knots=[40, 60])."
            )
        return np.quantile(observed, np.linspace(0, 1, int(option) - 1))

    node = keywords[0].value
    if isinstance(node, ast.Call) and function_name(node) == "c":  # as R writes a list
        node = ast.List(node.args)
    try:
        inner = np.unique(np.array(ast.literal_eval(node), float))
    except (ValueError, TypeError):
        raise unsupported_error(name) from None
    low = observed.min()
    high = observed.max()
    if not np.all((low < inner) & (inner < high)):
        raise ConfigError(f"The knots of {name} must lie between {low:g} and {high:g}.")
    return np.r_[low, inner, high]


def _encode_spline(name: str, source: Expression, knots: np.ndarray) -> Factor:
    """Build a cubic B-spline basis. It is flat beyond the outer knots."""
    df = len(knots) + 1
    padded_knots = np.pad(knots, _SPLINE_DEGREE, mode="edge")

    def basis_function(index: int, x: np.ndarray) -> np.ndarray:
        spline = BSpline(padded_knots, np.eye(df + 1)[index], _SPLINE_DEGREE)
        return spline(x.clip(knots[0], knots[-1]))

    # The df + 1 basis functions sum to one, so the first is left to the intercept.
    basis = [
        source.apply(partial(basis_function, index + 1), f"{name}[{index}]") for index in range(df)
    ]
    return Factor(reduced_rank=basis, full_rank=basis, name=name)
