"""The arithmetic that a formula may hold. It is interpreted here, and never run as Python."""

import ast
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from unskew.errors import ConfigError
from unskew.tables.data.study import Study

Cells: TypeAlias = np.ndarray | Mapping[int, np.ndarray]
"""Each column's values under its position. Their shapes broadcast together."""

_FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "I": np.asarray,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
}
_OPERATORS: dict[type[ast.AST], np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
_STANDARDISERS = "center", "scale", "standardize"
_ALLOWED = ", ".join(["C", "Q", *_FUNCTIONS, *_STANDARDISERS, "bs", "offset", "strata", "Surv"])


@dataclass(frozen=True)
class Expression:
    """A number for each row, computed from some of the table's columns."""

    name: str
    needs: frozenset[int]
    compute: Callable[[Cells], np.ndarray]

    def __call__(self, cells: Cells) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.compute(cells)

    def times(self, other: "Expression") -> "Expression":
        name, needs = f"{self.name}:{other.name}", self.needs | other.needs
        return Expression(name, needs, lambda cells: self.compute(cells) * other.compute(cells))

    def then(self, function: Callable[[np.ndarray], np.ndarray], name: str = "") -> "Expression":
        return Expression(
            name or self.name, self.needs, lambda cells: function(self.compute(cells))
        )

    def equals(self, value: float, name: str = "") -> "Expression":
        return self.then(lambda x: np.where(np.isnan(x), np.nan, x == value), name)


def constant(value: float, name: str = "") -> Expression:
    return Expression(name, frozenset(), lambda _: np.array(value))


def column_of(study: Study, column: int) -> Expression:
    return Expression(study.names[column], frozenset([column]), lambda cells: cells[column])


def syntax_of(text: str) -> ast.expr:
    """`text` as a tree. A name in backticks is a column, and ^ is a power, as in R."""
    python = re.sub(r"`([^`]*)`|\^", lambda m: "**" if m[1] is None else f"Q({m[1]!r})", text)
    try:
        return ast.parse(python, mode="eval").body
    except (SyntaxError, ValueError, RecursionError):
        raise refusal(text) from None


def called(node: ast.expr) -> str:
    """The name of the function that `node` calls, if it does."""
    return ast.unparse(node.func).removeprefix("np.") if isinstance(node, ast.Call) else ""


def named(node: ast.expr, study: Study) -> int | None:
    """The column that `node` is, if it is just a column."""
    match node:
        case ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
            pass
        case ast.Name() | ast.Attribute() if re.fullmatch(r"[\w.]+", ast.unparse(node)):
            name = ast.unparse(node)
        case _:
            return None
    column = study.place(name, "The formula")
    if not len(study.support[column]):
        raise ConfigError(f"The formula names {name!r}, which is empty. Leave it out.")
    return column


def number(node: ast.expr, study: Study) -> Expression:
    """What `node` computes, where that is a number for each row."""
    text = ast.unparse(node)
    if (column := named(node, study)) is not None:
        if (levels := study.levels[column]) is not None:
            raise ConfigError(
                f"The formula computes with {text}, which holds words such as {levels[0]!r}."
            )
        return column_of(study, column)
    match node:
        case ast.Constant(int(value) | float(value)):
            return constant(float(value))
        case ast.UnaryOp(ast.USub(), operand):
            return number(operand, study).then(np.negative, text)
        case ast.Compare(left, [ast.Eq() | ast.NotEq() as op], [ast.Constant(str(word))]) if (
            column := named(left, study)
        ) is not None:
            same = column_of(study, column).equals(study.code(column, word, "The formula"), text)
            return same if isinstance(op, ast.Eq) else same.then(lambda x: 1 - x)
        case ast.BinOp(left, kind, right) if type(kind) in _OPERATORS:
            return _joined(text, number(left, study), kind, number(right, study))
        case ast.Compare(left, [test], [right]) if type(test) in _OPERATORS:
            return _joined(text, number(left, study), test, number(right, study))
        case ast.Call(_, [argument], []) if called(node) in _FUNCTIONS:
            return number(argument, study).then(_FUNCTIONS[called(node)], text)
        case ast.Call(_, [argument], []) if called(node) in _STANDARDISERS:
            inner = number(argument, study)
            seen = observed(inner, study)
            mean, unit = seen.mean(), 1 if called(node) == "center" else seen.std(ddof=1)
            return inner.then(lambda x: (x - mean) / unit, text)
    raise refusal(text)


def observed(feature: Expression, study: Study) -> np.ndarray:
    """Its values in the rows that have all the columns it needs."""
    if not feature.needs:
        raise ConfigError(f"{feature.name or 'A term'} in the formula names no column.")
    values = feature(study.values)[~np.isnan(study.values[list(feature.needs)]).any(0)]
    if not len(values):
        raise ConfigError(f"No row has all of {study.listed(feature.needs)}, for {feature.name}.")
    if undefined := np.sum(~np.isfinite(values)):
        raise ConfigError(
            f"{feature.name} is undefined in {undefined:,} rows, as the logarithm of zero is. "
            "Change the formula, or mark such values with --missing."
        )
    return values


def refusal(text: str) -> ConfigError:
    return ConfigError(
        f"A formula cannot hold {text!r}. It may name columns, in backticks if they have spaces, "
        f"and use arithmetic, comparisons and these: {_ALLOWED}."
    )


def _joined(name: str, left: Expression, operator: ast.AST, right: Expression) -> Expression:
    def compute(cells: Cells) -> np.ndarray:
        a, b = left.compute(cells), right.compute(cells)
        return np.where(np.isnan(a + b), np.nan, _OPERATORS[type(operator)](a, b))

    return Expression(name, left.needs | right.needs, compute)
