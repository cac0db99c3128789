"""Interpret the arithmetic inside a formula's terms, from a fixed list of functions."""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from unskew.errors import ConfigError
from unskew.tables.data.study import ColumnValues, Study

QUOTED = r"""`[^`]*`|'[^']*'|"[^"]*\""""
"""A column in backticks, or a text in quotes."""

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
_STANDARDISERS = ("center", "scale", "standardize")
_ALLOWED = ", ".join(["C", "Q", *_FUNCTIONS, *_STANDARDISERS, "bs", "offset", "strata", "Surv"])


@dataclass(frozen=True)
class Expression:
    """A numeric function of a table's columns. It is NaN wherever one of them is missing."""

    name: str
    variables: frozenset[int]
    """The positions of the columns that it reads."""
    compute: Callable[[ColumnValues], np.ndarray]

    def __call__(self, values: ColumnValues) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.compute(values)

    def interact(self, other: "Expression") -> "Expression":
        """Return the product of the two, which a formula writes as `a:b`."""
        return Expression(
            f"{self.name}:{other.name}",
            self.variables | other.variables,
            lambda values: self.compute(values) * other.compute(values),
        )

    def apply(self, function: Callable[[np.ndarray], np.ndarray], name: str = "") -> "Expression":
        """Return `function` of this expression. Without a `name`, it keeps this one's."""
        return Expression(
            name or self.name, self.variables, lambda values: function(self.compute(values))
        )

    def moved(self, columns: Mapping[int, int]) -> "Expression":
        """Return the same function for a table that has each column at another position."""
        return Expression(
            self.name,
            frozenset(columns[column] for column in self.variables),
            lambda values: self.compute({at: values[columns[at]] for at in self.variables}),
        )

    def indicator(self, value: float, name: str = "") -> "Expression":
        """Return the dummy variable that is 1 where this expression equals `value`."""
        return self.apply(lambda x: np.where(np.isnan(x), np.nan, x == value), name)


def constant(value: float, name: str = "") -> Expression:
    """Return an expression that has the same value in every row."""
    return Expression(name, frozenset(), lambda _: np.array(value))


def variable(study: Study, column: int) -> Expression:
    """Return the expression for one column. A derived one follows its sources in its gaps."""
    name = study.names[column]
    if column not in study.derivations:
        return Expression(name, frozenset([column]), lambda values: values[column])
    derivation = study.derivations[column]
    return Expression(
        name,
        derivation.sources | {column},
        lambda values: np.where(
            np.isnan(values[column]), derivation.compute(values), values[column]
        ),
    )


def design_matrix(expressions: Sequence[Expression], values: np.ndarray) -> np.ndarray:
    """Evaluate the expressions on `values` (columns × rows), as rows × expressions."""
    n_rows = values.shape[1]
    columns = [np.broadcast_to(expression(values), n_rows) for expression in expressions]
    return np.stack(columns, 1, dtype=float)


def parse_syntax(text: str) -> ast.expr:
    """Parse `text` into a syntax tree. As in R, backticks quote a column, and ^ is a power."""

    def to_python(match: re.Match[str]) -> str:
        if match[0] == "^":
            return "**"
        if match[0].startswith("`"):
            return f"Q({match[0][1:-1]!r})"
        return match[0]

    try:
        return ast.parse(re.sub(rf"{QUOTED}|\^", to_python, text.strip()), mode="eval").body
    except (SyntaxError, ValueError, RecursionError):
        raise unsupported_error(text) from None


def function_name(node: ast.expr) -> str:
    """Return the name of the function that `node` calls, or "" if it is not a call."""
    if not isinstance(node, ast.Call):
        return ""
    return ast.unparse(node.func).removeprefix("np.")


def column_index(node: ast.expr, study: Study) -> int | None:
    """Return the position of the column that `node` names, or None if it is not a bare name."""
    match node:
        case ast.Call(ast.Name("Q"), [ast.Constant(str(quoted))], []):
            name = quoted
        # A name with dots, which is common in R, parses as an attribute.
        case ast.Name() | ast.Attribute() if re.fullmatch(r"[\w.]+", ast.unparse(node)):
            name = ast.unparse(node)
        case _:
            return None

    column = study.column_index(name, "The formula")
    if not len(study.support[column]):
        raise ConfigError(f"The formula names {name!r}, which is empty. Leave it out.")
    return column


def interpret(node: ast.expr, study: Study) -> Expression:
    """Turn a syntax tree into a numeric expression, and refuse any syntax that is not listed."""
    text = ast.unparse(node)
    column = column_index(node, study)
    if column is not None:
        levels = study.levels[column]
        if levels is not None:
            raise ConfigError(
                f"The formula computes with {text}, which holds words such as {levels[0]!r}."
            )
        return variable(study, column)

    match node:
        case ast.Constant(int(value) | float(value)):
            return constant(float(value))
        case ast.UnaryOp(ast.USub(), operand):
            return interpret(operand, study).apply(np.negative, text)
        case ast.Compare(left, [test], [ast.Constant(str(level))]) if (
            type(test) in _OPERATORS and (column := column_index(left, study)) is not None
        ):
            if not isinstance(test, ast.Eq | ast.NotEq) and column not in study.ordered:
                raise unordered_error(study, column)
            code = study.code(column, level, "The formula")
            return _combine(text, variable(study, column), test, constant(code))
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return _combine(text, interpret(left, study), operator, interpret(right, study))
        case ast.Compare(left, [comparison], [right]) if type(comparison) in _OPERATORS:
            return _combine(text, interpret(left, study), comparison, interpret(right, study))
        case ast.Call(_, [argument], []) if function_name(node) in _FUNCTIONS:
            return interpret(argument, study).apply(_FUNCTIONS[function_name(node)], text)
        case ast.Call(_, [argument], []) if function_name(node) in _STANDARDISERS:
            return _standardise(text, function_name(node), interpret(argument, study), study)
    raise unsupported_error(text)


def observed_values(expression: Expression, study: Study) -> np.ndarray:
    """Return its values in the rows that have all its columns. Refuse any that is undefined."""
    if not expression.variables:
        raise ConfigError(f"{expression.name or 'A term'} in the formula names no column.")

    is_complete = ~np.isnan(study.values[list(expression.variables)]).any(0)
    values = expression(study.values)[is_complete]
    if not len(values):
        raise ConfigError(
            f"No row has all of {study.format_columns(expression.variables)}, "
            f"for {expression.name}."
        )
    n_undefined = np.sum(~np.isfinite(values))
    if n_undefined:
        raise ConfigError(
            f"{expression.name} is undefined in {n_undefined:,} rows, as the logarithm of zero is. "
            "Change the formula, or mark such values with --missing."
        )
    return values


def unsupported_error(text: str) -> ConfigError:
    """Return the error for a part of a formula that cannot be interpreted."""
    return ConfigError(
        f"A formula cannot hold {text!r}. It may name columns, in backticks if they have spaces, "
        f"and use arithmetic, comparisons and these: {_ALLOWED}."
    )


def unordered_error(study: Study, column: int) -> ConfigError:
    """Return the error for a use of categories that needs their order."""
    name = study.names[column]
    return ConfigError(
        f"The categories of {name!r} have no order. Give it, as in --bounds '{name}=low<mid<high'."
    )


def _combine(name: str, left: Expression, operator: ast.AST, right: Expression) -> Expression:
    def compute(values: ColumnValues) -> np.ndarray:
        a = left.compute(values)
        b = right.compute(values)
        # A comparison with NaN would give False, so the missing value is put back.
        return np.where(np.isnan(a + b), np.nan, _OPERATORS[type(operator)](a, b))

    return Expression(name, left.variables | right.variables, compute)


def _standardise(name: str, function: str, argument: Expression, study: Study) -> Expression:
    """Centre or scale by the observed values, so that all imputations share one transformation."""
    observed = observed_values(argument, study)
    mean = observed.mean()
    if function == "center":
        sd = 1
    else:
        sd = observed.std(ddof=1)
    return argument.apply(lambda x: (x - mean) / sd, name)
