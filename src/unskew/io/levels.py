"""Which of a column's spellings are categories of their own."""

import re
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from unskew.io import cells
from unskew.io.cells import level_key
from unskew.io.schema import spelling_key

_SIGNS = re.compile(r"[-+±()/ ]*[+±][-+±()/ ]*|\d\+")
_REGIONS = {"EMEA", "APAC", "LATAM", "EU", "MEA", "APJ", "ANZ"}
_STRAY_SHARE = 0.05
_STRAY_COUNT = 2


class AmbiguousLevels(Exception):
    """Says what is in doubt, and how to settle it, with {} for the column."""


def levels_of(counts: Mapping[str, int], declared: bool) -> list[str]:
    """Sort the categories. `counts` has every cell that the user did not call a gap."""
    words = {text: count for text, count in counts.items() if not cells.is_gap(text)}
    marks = {text: count for text, count in counts.items() if text and text not in words}
    words |= {text: n for text, n in marks.items() if _is_a_level(text, words, declared)}

    by_key: dict[str, dict[str, int]] = defaultdict(dict)
    for text, count in words.items():
        by_key[spelling_key(text)][text] = count
    levels = []
    for key in sorted(by_key):
        levels += _spellings_to_keep(by_key[key], declared, is_only_key=len(by_key) == 1)
    return levels


def _is_a_level(mark: str, words: Mapping[str, int], declared: bool) -> bool:
    """Decide on a cell such as - or NA, which among numbers would be a gap."""
    numbers, _ = cells.parse(list(words), words=False)
    if len(words) and np.isfinite(numbers).all():
        return declared and set(mark) == {"-"}
    if declared or level_key(mark) == "none" or mark == "Na":  # "no drug", and sodium
        return True
    if set(mark) <= set("-–—−"):
        return len(words) == 1 or any(_SIGNS.fullmatch(word) for word in words)
    is_like_the_codes = all(re.fullmatch("[A-Z]{2}", word) for word in words) and len(words) > 3
    if mark == "NA" and (is_like_the_codes or not _REGIONS.isdisjoint(words)):
        raise AmbiguousLevels(
            "has 'NA' among codes of places. Give --missing '{0}=NA' if it is a gap, or "
            "--categories {0!r} if it is a code."
        )
    return False


def _spellings_to_keep(counts: dict[str, int], declared: bool, is_only_key: bool) -> list[str]:
    commonest = max(counts, key=counts.__getitem__)
    if len(counts) == 1:
        return [re.sub(r"^(-?\d+)\.0$", r"\1", commonest)]
    if re.fullmatch(r"-?\d+(\.0+)?", commonest):  # 250 and 250.0 are two diagnoses
        return sorted(counts) if declared or len(counts) > 2 else [spelling_key(commonest)]

    if len({text.rstrip(".") for text in counts}) == 1 or _is_a_word(counts):
        return [commonest]
    if is_only_key:  # AA, Aa and aa: merged, the column would say nothing
        return sorted(counts)
    others = sum(counts.values()) - counts[commonest]
    if others <= max(_STRAY_COUNT, _STRAY_SHARE * counts[commonest]):
        return [commonest]
    if declared:
        return sorted(counts)
    spellings = ", ".join(map(repr, sorted(counts)[:3])).replace("{", "{{").replace("}", "}}")
    raise AmbiguousLevels(
        f"has {spellings}, which differ only in case. Give --categories {{0!r}} to keep them "
        "apart, or spell them alike."
    )


def _is_a_word(counts: Mapping[str, int]) -> bool:
    """Case means nothing in a word such as Male. It may in a code such as Aa or AaBb."""
    letters = level_key(next(iter(counts)))
    if letters in cells.ANSWERS:
        return True
    is_a_genotype = re.fullmatch(r"(([a-z])[/ ]?\2[; ]*)+", letters)
    return len(letters) >= 3 and not is_a_genotype
