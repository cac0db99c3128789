"""Several values in one cell, such as comedy|noir or ["comedy", "noir"]."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from unskew.io import cells
from unskew.io.cells import level_key

LIST = "[]"
"""In place of a separator: each cell is a list as JSON, Python, NumPy, R or SQL prints one."""
_A_LIST = re.compile(r"\[(.*)\]|\{(.*)\}|c\((.*)\)|\((['\"].*)\)|character\(0\)()", re.S)
_ENTRY = re.compile(r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^,\s][^,]*)""")
_NUMERAL = re.compile(r"[^\d,]{0,3}(\d[\d. ']*,\d+|\d{1,3}(,\d{2,3})+(\.\d+)?)[^\d,]{0,8}")
_SIZE_OF_A_LOOK = 5000
_MOST_CHOICES = 20


def separator_of(column: pd.Series) -> str | None:
    """What parts the values in this column's cells, if they hold several."""
    if not cells.is_text(column):
        return None
    distinct = cells.distinct(column)[1]
    texts = [str(text).strip() for text in distinct[:: 1 + len(distinct) // _SIZE_OF_A_LOOK]]
    if not re.search(r"[\[{(|;,/]", "".join(texts)):
        return None
    texts = [text for text, gap in zip(texts, cells.parse(texts)[1], strict=True) if not gap]
    lists = [text for text in texts if _A_LIST.fullmatch(text)]
    if 2 * len(lists) > len(texts):
        return LIST
    for separator in "|;,/":
        several = [text for text in texts if separator in text]
        if separator == "/":  # not a date or a blood pressure
            several = [text for text in several if not re.search(r"\d", text)]
        numerals = sum(bool(_NUMERAL.fullmatch(text)) for text in several if separator == ",")
        if 20 * len(several) > len(texts) and numerals < 0.9 * len(several):
            split = [tags_in(text, separator) for text in texts]
            repeats = separator == "|" and 2 * len(distinct) < len(column)
            if repeats or _recombine(split, any_order=separator != "|"):
                return separator
    return None


def are_choices(column: pd.Series) -> bool:
    """Return whether cells such as 1,2 and 2,4 among 1, 2 and 3 may be several answers."""
    if not cells.is_text(column):
        return False
    texts = [str(text).strip() for text in cells.distinct(column)[1][:_SIZE_OF_A_LOOK]]
    texts = [text for text in texts if not cells.is_gap(text)]
    if not all(re.fullmatch(r"[1-9]\d?(,[1-9]\d?)*", text) for text in texts):
        return False
    several = [text.split(",") for text in texts if "," in text]
    choices = {choice for text in texts for choice in text.split(",")}
    # Halves, as in 3,5 and 4,5, and repeats, as in 2,2, are numbers.
    are_halves = all(parts[1:] == ["5"] for parts in several)
    has_repeats = any(len(set(parts)) < len(parts) for parts in several)
    has_singles = len(texts) - len(several) > 1
    return has_singles and len(choices) <= _MOST_CHOICES and not (are_halves or has_repeats)


def tags_in(text: str, separator: str) -> tuple[str, ...]:
    tags = _entries(text) if separator == LIST else text.split(separator)
    return tuple(dict.fromkeys(filter(None, map(level_key, tags))))


def tags_of(column: pd.Series, separator: str, gaps: np.ndarray) -> np.ndarray:
    """A tuple of tags for each cell, and None for a gap."""
    codes, texts = cells.distinct(column)
    split = pd.Series([*(tags_in(str(text).strip(), separator) for text in texts), None])
    return split.to_numpy(object)[np.where(gaps, -1, codes)]


def vectors_of(column: pd.Series, gaps: np.ndarray) -> np.ndarray | None:
    """Lists of equally many fractions, such as an embedding, are a matrix and no tags."""
    lists = [_entries(str(text).strip()) for text in column[~gaps]]
    if len(set(map(len, lists))) != 1:
        return None
    numbers = pd.to_numeric(pd.Series(np.ravel(lists), dtype=object), errors="coerce").to_numpy()
    if not np.isfinite(numbers).all() or not (numbers % 1).any():
        return None
    vectors = np.full((len(column), len(lists[0])), np.nan)
    vectors[~gaps] = numbers.reshape(len(lists), -1)
    return vectors


def _entries(text: str) -> list[str]:
    if not (match := _A_LIST.fullmatch(text)):
        return [text]  # R writes a list of one as that one
    inside = "".join(match.groups(""))
    if re.fullmatch(r"[-+\d.eE\s]*", inside):  # NumPy prints no commas
        return inside.split()
    if re.search(r"\w[\"']: ", inside):  # objects, whose tags are such as name: Action
        return re.sub(r"[\"'{}\[\]]", "", inside).split(",")
    return ["".join(entry).strip() for entry in _ENTRY.findall(inside)]


def _recombine(split: Sequence[tuple[str, ...]], any_order: bool) -> bool:
    """Whether most tags occur in several combinations, unlike the parts of a title.

    With `any_order`, one must also change its place, unlike the state in "Salem, OR".
    """
    uses = Counter(tag for tags in split for tag in tags)
    places = defaultdict(set)
    for tags in split:
        for at, tag in enumerate(tags):
            places[tag].add((at, len(tags)))
    shared = sum(count for count in uses.values() if count > 1)
    moves = any(len(seen) > 1 for seen in places.values())
    return (moves and 2 * shared >= uses.total()) if any_order else shared > 0
