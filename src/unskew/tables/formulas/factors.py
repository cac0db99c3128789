"""The parts that a formula's terms multiply: a number, a category or a spline."""

import ast
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.interpolate import BSpline

from unskew.errors import ConfigError
from unskew.tables.data.study import Study
from unskew.tables.formulas import expressions
from unskew.tables.formulas.expressions import (
    Expression,
    called,
    column_of,
    named,
    number,
    observed,
)

_MOST_LEVELS = 200
_LOGARITHMS = "log", "log2", "log10"


@dataclass(frozen=True)
class Factor:
    beside_base: list[Expression]
    """Its columns in a model that already holds the term without it."""
    alone: list[Expression]
    column: int | None = None
    """Set if it is one column, as it stands or on the `scale`."""
    scale: str = "linear"
    """"linear", "log" or "categories"."""


def factor(name: str, node: ast.expr, study: Study) -> Factor:
    column = named(node, study)
    if column is not None and (study.levels[column] is not None or column in study.answers):
        return _categories(name, node, None, study)
    match called(node), node:
        case "C" | "factor", ast.Call(_, [inner, *rest], keywords):
            return _categories(name, inner, _only(name, rest, keywords), study)
        case "bs", ast.Call(_, [inner, *rest], keywords):
            return _spline(name, number(inner, study), _only(name, rest, keywords), study)
    feature, scale = number(node, study).then(np.asarray, name), "linear"
    observed(feature, study)
    if isinstance(node, ast.Call) and called(node) in (*_LOGARITHMS, "center", "scale"):
        column = named(node.args[0], study)
        scale = "log" if called(node) in _LOGARITHMS else "linear"
    return Factor([feature], [feature], column, scale)


def _only(name: str, arguments: list[ast.expr], keywords: list[ast.keyword]) -> str | None:
    """The one option of C or bs: `'b'`, `ref='b'`, `Treatment('b')` or `df=4`."""
    if any(keyword.arg not in ("ref", "reference", "df") for keyword in keywords):
        raise expressions.refusal(name)
    match [*arguments, *(keyword.value for keyword in keywords)]:
        case []:
            return None
        case [ast.Constant(value)]:
            return str(value)
        case [ast.Call(ast.Name("Treatment"), inner, inner_keywords)]:
            return _only(name, inner, inner_keywords)
    raise expressions.refusal(name)


def _categories(name: str, node: ast.expr, reference: str | None, study: Study) -> Factor:
    column = named(node, study)
    source = number(node, study) if column is None else column_of(study, column)
    values = np.unique(observed(source, study)).tolist()
    if not 1 < len(values) <= _MOST_LEVELS:
        raise ConfigError(
            f"{name} has {len(values):,} categories, and needs from 2 to {_MOST_LEVELS}. "
            "Leave it out, or for clusters give --group."
        )
    labels = [f"{v:g}" if column is None else study.spelt(column, v) for v in values]
    base = values[0]
    if reference is not None:
        base = np.nan if column is None else study.code(column, reference, name)
        if base not in values:
            raise ConfigError(f"{name}: no row has {reference!r}. Choose from {', '.join(labels)}.")
    pairs = list(zip(values, labels, strict=True))
    return Factor(
        [source.equals(value, f"{name}[T.{label}]") for value, label in pairs if value != base],
        [source.equals(value, f"{name}[{label}]") for value, label in pairs],
        column,
        "categories",
    )


def _spline(name: str, source: Expression, df: str | None, study: Study) -> Factor:
    """A cubic B-spline with knots at the observed quantiles. It is flat beyond their range."""
    if df is None or not df.isdecimal() or not 3 <= int(df) <= 20:
        raise ConfigError(f"{name} needs from 3 to 20 degrees of freedom, as in bs(age, df=4).")
    knots = np.quantile(observed(source, study), np.linspace(0, 1, int(df) - 1))
    padded = np.pad(knots, 3, mode="edge")

    def basis(at: int, x: np.ndarray) -> np.ndarray:
        return BSpline(padded, np.eye(int(df) + 1)[at], 3)(x.clip(knots[0], knots[-1]))

    columns = [source.then(partial(basis, at + 1), f"{name}[{at}]") for at in range(int(df))]
    return Factor(columns, columns)
