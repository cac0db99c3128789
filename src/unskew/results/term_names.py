"""Say what a regression's coefficient compares, from the name that the formula gives it."""

import re
from collections.abc import Mapping

_CONTRAST = re.compile(r"(?P<factor>[^:]+)\[T\.(?P<level>[^:]*)\]")
_CATEGORY = re.compile(r"(?:C|factor)\((?P<column>[^,()]+)(?:,.*)?\)")


def column_of(factor: str) -> str:
    """Return `site` for `C(site, ref='b')`, and any other factor as it is written."""
    category = _CATEGORY.fullmatch(factor)
    return category["column"].strip() if category else factor


def is_readable(term: str) -> bool:
    """Whether a coefficient means something alone. An intercept or a spline's piece does not."""
    return term != "Intercept" and not any(part.startswith("bs(") for part in term.split(":"))


def term_in_words(term: str, references: Mapping[str, str]) -> str:
    """Return words such as "ward general against cardiac", or "one more unit of age"."""
    if ":" in term:
        return f"the interaction {term}"
    contrast = _CONTRAST.fullmatch(term)
    if contrast and contrast["factor"] in references:
        factor = contrast["factor"]
        return f"{column_of(factor)} {contrast['level']} against {references[factor]}"
    if term.endswith("]"):  # a level of a model that has no intercept
        return term
    return f"one more unit of {term}"
