"""Ids are text, from reading to output. Some have several spellings, such as 7 and 7.0."""

import re
import unicodedata
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

_THROUGH_A_FLOAT = re.compile(r"-?(0|[1-9]\d*)\.0+|\d(\.\d+)?[eE]\+(0\d|1[0-4])")
_MAY_BE_FLOATS = re.compile(r"\.0+\n|[eE]\+\d")
_GROUPED = re.compile(r"[1-9]\d{0,2}([, ]\d{3})+")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff\xad"))
_SPACES = dict.fromkeys(map(ord, "\xa0\u2007\u2009\u202f\u3000"), " ")
_NEVER_AN_ID = "", "\\N", "#N/A", "<NA>"
_NO_NUMBER = "NULL", "null", "NaN", "nan", "None", "."
"""These mark a gap where every other id is a number."""


def as_ids(column: pd.Series | np.ndarray) -> pd.Categorical:
    """Return a column as string ids, less the spaces around them. A gap becomes the empty id."""
    codes, names = _factorised(column)
    if names.dtype.kind == "f" and (names == np.floor(names)).all() and (abs(names) < 2**63).all():
        names = names.astype(np.int64)  # pandas turns 7 into 7.0 after a join or a gap
    has_gaps = codes.min(initial=0) < 0
    if names.dtype.kind in "iu" and not has_gaps:
        texts = pa.array(names).cast(pa.string()).to_numpy(zero_copy_only=False)
        return pd.Categorical.from_codes(codes, pd.Index(texts, dtype=object), validate=False)

    cells = names.tolist()
    only_text = pd.api.types.infer_dtype(names) == "string"
    spelt = list(map(str.strip if only_text else _text, cells))
    if has_gaps:
        spelt.append("")
    if only_text and spelt == cells and isinstance(column.dtype, pd.CategoricalDtype):
        return pd.Categorical(column, copy=False)
    return _merged(codes, spelt)


def unified(ids: pd.Categorical) -> pd.Categorical:
    """Where a column spells its ids in two ways, they all take the plain one."""
    names = ids.categories.tolist()
    text = "\n".join(names) + "\n"
    if text.isascii() and not _MAY_BE_FLOATS.search(text):
        return ids
    keys = list(map(_key, names))
    only_numbers = all(key.isdecimal() or not key for key in keys)
    if len(set(keys)) < len(keys) or (only_numbers and any(map(str.isdecimal, names))):
        return _merged(ids.codes, keys)
    return ids


def spellings(name: str) -> list[str]:
    """The ways in which another file may have this id, starting with its own."""
    key = _key(name)
    others = []
    if key.isdecimal():
        others.append(f"{key}.0")
    if _GROUPED.fullmatch(key):
        others.append(re.sub("[, ]", "", key))
    others += [key.replace(" ", "\xa0"), unicodedata.normalize("NFD", key)]
    return list(dict.fromkeys([name, key, *others]))


def places_in(known: pd.Index, names: pd.Index) -> np.ndarray:
    """Each id's position among those known, in any spelling, or −1."""
    places = known.get_indexer(names)
    rows = []
    other_spellings = []
    for row in np.flatnonzero(places < 0):
        for spelling in spellings(names[row])[1:]:
            rows.append(row)
            other_spellings.append(spelling)
    if rows:
        matches = known.get_indexer(other_spellings)
        places[np.array(rows)[matches >= 0]] = matches[matches >= 0]
    return places


def respelt(ids: pd.Categorical, known: pd.Index) -> pd.Categorical:
    """With each id as another file spells it."""
    places = places_in(known, ids.categories)
    names = ids.categories.to_numpy(object, copy=True)
    names[places >= 0] = known[places[places >= 0]]
    return _merged(ids.codes, names.tolist())


def relabelled(ids: pd.Categorical, labels: Mapping[str, str]) -> pd.Categorical:
    """Replace codes by their value labels, unless two share a label."""
    if len(set(labels.values())) < len(labels):
        return ids
    return _merged(ids.codes, [labels.get(name, name) for name in ids.categories])


def lacking(names: pd.Index, sentinels: Collection[str]) -> np.ndarray:
    """Which of these ids only mark a gap. `NA` never does, since it may be someone's."""
    gaps, marks = np.zeros((2, len(names) + 1), np.bool_)
    gaps[names.get_indexer([*_NEVER_AN_ID, *(s for n in sentinels for s in spellings(n))])] = True
    marks[names.get_indexer(_NO_NUMBER)] = True
    gaps, marks = gaps[:-1], marks[:-1]  # the last stood for those that do not occur
    if marks.any() and all(_key(name).isdecimal() for name in names[~gaps & ~marks]):
        return gaps | marks
    return gaps


def _key(name: str) -> str:
    if not name.isascii():
        name = unicodedata.normalize("NFC", name).translate(_INVISIBLE | _SPACES).strip()
        name = unicodedata.normalize("NFKC", name) if name.isdecimal() else name  # wide digits
    if _THROUGH_A_FLOAT.fullmatch(name) and float(name).is_integer():
        return f"{float(name):.0f}" if "+" in name else name.partition(".")[0]
    return name


def _text(name: object) -> str:
    return str(int(name) if isinstance(name, float) and name.is_integer() else name).strip()


def _merged(codes: np.ndarray, names: list[str]) -> pd.Categorical:
    """The code −1 stands for the last name."""
    distinct = pd.Index(names, dtype=object)
    if not distinct.is_unique:
        merged, distinct = pd.factorize(distinct)
        codes = merged.astype(np.int32)[codes]
    elif codes.min(initial=0) < 0:
        codes = np.where(codes < 0, np.int32(len(names) - 1), codes)
    return pd.Categorical.from_codes(codes, distinct, validate=False)


def _factorised(column: pd.Series | np.ndarray) -> tuple[np.ndarray, np.ndarray | pd.Index]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return pd.Categorical(column, copy=False).codes, column.dtype.categories
    if column.dtype in (np.int32, np.int64) and len(column):
        numbers = np.asarray(column)
        if numbers.min() >= 0 and (largest := numbers.max()) < len(numbers):
            # Serial numbers index a table, which is many times faster than hashing them.
            is_present = np.zeros(largest + 1, np.bool_)
            is_present[numbers] = True
            ranks = is_present.cumsum(dtype=np.int32) - 1
            return ranks.take(numbers, mode="clip"), np.flatnonzero(is_present)
    return pd.factorize(column, sort=True)
