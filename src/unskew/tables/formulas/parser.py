"""Split the text of a formula into its outcome and its terms.

formulaic only expands `*`, `:` and `-` into terms. Its evaluator, which would run their text as
Python, is never called. Nor does it see any call, which it would rewrite by Python's rules: there
`^` binds more loosely than `-`, so the brackets of `I((age - 50)^2)` would go.
"""

import ast
import re
from typing import Any, NamedTuple, TypeAlias

from unskew.errors import ConfigError
from unskew.tables.formulas.expressions import QUOTED, parse_syntax

ParsedTerm: TypeAlias = dict[str, ast.expr]
"""The syntax trees of a term's factors, by their text. The intercept has no factors."""

_ADVICE = "Write it like 'y ~ x + C(site)', with backticks around a name that has spaces."
_POWER = r"\s*(?:\*\*|\^)\s*"
_TOKEN = re.compile(rf"{QUOTED}|[\w.]+\(|.", re.S)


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

    skeleton, calls = _set_calls_aside(formula)
    _check_operators(formula, skeleton, calls)
    left_side = skeleton.partition("~")[0]
    in_outcome = {name for key in calls if key in left_side for name in _names_in(calls[key])}
    available = [name for name in column_names if name not in in_outcome]
    try:
        parsed = formulaic.Formula(
            skeleton,
            _parser=DefaultFormulaParser(feature_flags={"twosided"}),
            _context={"__formulaic_variables_available__": available},
        )
    except (FormulaicError, SyntaxError, ValueError, RecursionError) as error:
        cause = str(error).partition("\n")[0].partition(" (<unknown>")[0].rstrip(".")
        raise ConfigError(f"Cannot read the formula {formula!r}: {cause}. {_ADVICE}") from None
    if not hasattr(parsed, "lhs") or len(parsed.lhs) != 1 or len(parsed.lhs[0].factors) != 1:
        raise ConfigError(f"The formula {formula!r} needs one outcome before a ~. {_ADVICE}")

    outcome = _parse_term(parsed.lhs[0], calls)
    terms = [_parse_term(term, calls) for term in parsed.rhs]
    if not outcome or any(outcome.keys() & term.keys() for term in terms):
        raise ConfigError(f"The outcome of {formula!r} must be a column, and only before the ~.")
    name, node = outcome.popitem()
    return ParsedFormula(outcome_name=name, outcome=node, terms=terms)


def _set_calls_aside(formula: str) -> tuple[str, dict[str, str]]:
    """Return the formula with a placeholder for each call, and the calls by their placeholders."""
    # An array's first column is named 1, which formulaic would read as the intercept.
    tokens = _TOKEN.findall(formula.replace("`1`", "Q('1')"))
    placeholders: dict[str, str] = {}
    skeleton = ""
    call = ""
    depth = 0
    for token in tokens:
        token = {"{": "I(", "}": ")"}.get(token, token)
        if not depth and (token == "(" or not token.endswith("(")):
            skeleton += token
            continue
        call += token
        depth += token.endswith("(") - (token == ")")
        if not depth:
            skeleton += placeholders.setdefault(_tidied(call), f"_call_{len(placeholders)}_")
            call = ""
    if depth:
        raise ConfigError(f"Cannot read the formula {formula!r}: a bracket is open. {_ADVICE}")
    return skeleton, {placeholder: text for text, placeholder in placeholders.items()}


def _tidied(call: str) -> str:
    """Space a call in one way, so that it names one term however it was typed."""
    text = ast.unparse(parse_syntax(call))
    if "`" in call:
        text = re.sub(r"\bQ\((['\"])(.*?)\1\)", r"`\2`", text)
    if "^" in call:
        text = text.replace(" ** ", " ^ ")
    return text


def _names_in(call: str) -> set[str]:
    """Return whatever could be a column's name in a call."""
    return {token.strip("`'\"") for token in re.findall(rf"{QUOTED}|[\w.]+(?![\w.(])", call)}


def _parse_term(term: Any, calls: dict[str, str]) -> ParsedTerm:
    """Parse each factor of one of formulaic's terms."""
    factors = {}
    for factor in term.factors:
        if factor.expr in calls:
            factors[calls[factor.expr]] = parse_syntax(calls[factor.expr])
        elif factor.eval_method.value == "lookup":
            # formulaic has stripped any backticks from the column's name.
            factors[factor.expr] = parse_syntax(f"`{factor.expr}`")
        elif factor.expr != "1":
            factors[factor.expr] = parse_syntax(factor.expr)
    return factors


def _check_operators(formula: str, skeleton: str, calls: dict[str, str]) -> None:
    """Refuse the operators that formulaic would misread, or would take too long to expand."""
    skeleton = re.sub(QUOTED, "x", skeleton)

    # Outside a call, ** crosses terms, so x**2 would silently mean x.
    power = re.search(rf"(\w[\w.]*){_POWER}(\d+)", skeleton)
    if power:
        base = calls.get(power[1], power[1])
        raise ConfigError(f"For a power of a column, write I({base}**{power[2]}).")
    if "|" in skeleton:
        raise ConfigError("A formula has no random effects. For clustered errors, give --group.")
    if re.search(rf"[).]{_POWER}(\d\d|[5-9])", skeleton):
        raise ConfigError(f"{formula!r} raises a sum to a power above 4. Write fewer terms.")
