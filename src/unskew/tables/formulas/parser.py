"""Split the text of a formula into its outcome and its terms.

formulaic only parses: it expands `*`, `:` and `-` into terms. Its evaluator, which would run
their text as Python, is never called.
"""

import ast
import re
from typing import Any, NamedTuple, TypeAlias

from unskew.errors import ConfigError
from unskew.tables.formulas.expressions import parse_syntax

ParsedTerm: TypeAlias = dict[str, ast.expr]
"""The syntax trees of a term's factors, by their text. The intercept has no factors."""

_ADVICE = "Write it like 'y ~ x + C(site)', with backticks around a name that has spaces."
_POWER = r"\s*(?:\*\*|\^)\s*"


class ParsedFormula(NamedTuple):
    """The two sides of a formula, as syntax trees."""

    outcome_name: str
    outcome: ast.expr
    terms: list[ParsedTerm]


def parse_formula(formula: str, column_names: list[str]) -> ParsedFormula:
    """Parse a formula. `column_names` are what a `.` in it expands to."""
    import formulaic
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    _check_operators(formula)
    try:
        parsed = formulaic.Formula(
            # An array's first column is named 1, which formulaic would read as the intercept.
            formula.replace("`1`", "Q('1')"),
            _parser=DefaultFormulaParser(feature_flags={"twosided"}),
            _context={"__formulaic_variables_available__": column_names},
        )
    except (FormulaicError, SyntaxError, ValueError, RecursionError) as error:
        cause = str(error).partition("\n")[0].partition(" (<unknown>")[0].rstrip(".")
        raise ConfigError(f"Cannot read the formula {formula!r}: {cause}. {_ADVICE}") from None
    if not hasattr(parsed, "lhs") or len(parsed.lhs) != 1 or len(parsed.lhs[0].factors) != 1:
        raise ConfigError(f"The formula {formula!r} needs one outcome before a ~. {_ADVICE}")

    outcome = _parse_term(parsed.lhs[0])
    terms = [_parse_term(term) for term in parsed.rhs]
    if not outcome or any(outcome.keys() & term.keys() for term in terms):
        raise ConfigError(f"The outcome of {formula!r} must be a column, and only before the ~.")
    name, node = outcome.popitem()
    return ParsedFormula(outcome_name=name, outcome=node, terms=terms)


def _parse_term(term: Any) -> ParsedTerm:
    """Parse each factor of one of formulaic's terms."""
    factors = {}
    for factor in term.factors:
        if factor.expr == "1":
            continue
        if factor.eval_method.value == "lookup":
            # formulaic has stripped any backticks from the column's name.
            factors[factor.expr] = parse_syntax(f"`{factor.expr}`")
        else:
            factors[factor.expr] = parse_syntax(factor.expr)
    return factors


def _check_operators(formula: str) -> None:
    """Refuse the operators that formulaic would misread, or would take too long to expand."""
    skeleton = _strip_arguments(formula)

    # Outside a call, ** crosses terms, so x**2 would silently mean x.
    power = re.search(rf"(\w[\w.]*){_POWER}(\d+)", skeleton)
    if power:
        raise ConfigError(f"For a power of a column, write I({power[1]}**{power[2]}).")
    if "|" in skeleton:
        raise ConfigError("A formula has no random effects. For clustered errors, give --group.")
    if re.search(rf"[).]{_POWER}(\d\d|[5-9])", skeleton):
        raise ConfigError(f"{formula!r} raises a sum to a power above 4. Write fewer terms.")


def _strip_arguments(formula: str) -> str:
    """Remove the arguments of every call, and replace every quoted name by x."""
    depth = 0
    skeleton = ""
    for token in re.findall(r"`[^`]*`|\w\(|.", formula, re.S):
        if depth:
            if token.endswith("("):
                depth += 1
            elif token == ")":
                depth -= 1
        elif token.startswith("`"):
            skeleton += "x"
        else:
            skeleton += token[0]
            if token != "(" and token.endswith("("):
                depth = 1
    return skeleton
