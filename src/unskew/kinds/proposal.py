"""Guess the roles of a file's columns, for its user to confirm."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unskew.errors import DataError
from unskew.io import Source, cells, first_rows, read_table
from unskew.io.header import is_row_index
from unskew.io.options import FileOptions
from unskew.io.threshold import is_binary

_IN_A_LOG = {
    "random_flag": r"(is.?)?rand(om)?(.?flag)?$",
    "propensity": r".*(propensity|pscore)",
    "conversion": r".*(conver|purchase|bought)",
    "label": r".*(rating|stars|label|click|liked?$|watch.?ratio|feedback|score)",
    "position": r"(slot|position|pos|rank)$",
    "user": r".*(user|customer|client|member|shopper|visitor|listener|reader)|uid$",
    "item": r".*(item|product|movie|film|video|song|track|article|book|sku|stock.?code)"
    r"|(iid|upc|ean|asin)$",
}
_IN_A_TABLE = {
    "label": r".*(label|outcome|target|death|died|mortality|diagnosis|class|churn|boolean_v)|y$",
    "id": r"(.*(stay|record|visit|encounter|admission|sample|case|row).?)?id$|seqn$",
    "group": r"(patient|subject|person|household)(.?id)?$",
}
_IN_EVENTS = {
    "variable": r"(variable|parameter|test|measure|measurement|analyte|code)(.?name)?$",
    "value": r"(numeric.)?(value|result|reading)(num)?$",
    "time": r".*(time|date|hour|minute|offset)",
}
_ID_OF_USER = rf"({_IN_A_LOG['user']})s?.?(id|no|number|key|hash|name|code)?$"
_TRAIT_OF_USER = r".*(feature|affinity|segment|(?<![a-z])(age|agent|gender|sex|type|country)$)"
_FEWEST_USERS = 10
_ROWS_TO_TELL = 100
"""In a shorter file, even real users may be few."""
_WORDS_HEADER = r"(label|event|action|behaviou?r|feedback|interaction)(.?type)?$"
_POSITIVE_WORD = r"purchase[sd]?|buy|bought|order|transaction|(add.?to.?)?cart|click(ed)?|liked?"
_QUANTITY = r"(item|order|line|sales)?.?(quantity|qty|units)(.?(sold|ordered))?$"
_MOMENT = r".*(time(stamp)?|date|_at|_dt)$|(day|ts)$"
_TELLING_ROLES = "user", "item", "id", "variable", "counts"
_OF_COUNTS = ".h5ad", ".h5", ".mtx"
_NARROWEST_COUNTS = 25
_WIDEST_LOG = 5
"""A file with more columns, and no usual name for users or items, is taken as a table."""


def proposed_beside(data: Source, given: Mapping[str, Any]) -> dict[str, Any]:
    """Roles for the columns that have none. Nothing, if those given already tell the kind."""
    if any(given.get(role) for role in _TELLING_ROLES):
        return {}
    data = FileOptions.among(given).main_file(data)
    proposed = propose_roles(data, labelled=bool(given.get("label")))
    if "variable" in proposed and given.get("outcomes") is not None:
        proposed |= _by_name(first_rows(given["outcomes"]), {"label": _IN_A_TABLE["label"]})
    taken = {column.casefold() for column in given.values() if isinstance(column, str)}
    needless = []
    if given.get("label"):
        needless += ["counts", "drop"]
    if given.get("context"):
        needless.append("user")
    return {
        role: column
        for role, column in proposed.items()
        if not (given.get(role) or role in needless or str(column).casefold() in taken)
    }


def propose_roles(source: Source, labelled: bool = False) -> dict[str, Any]:
    """By the headers where they are usual ones, and otherwise by the usual order.

    Rows that are `labelled` already are a table, unless their headers name a log's ids.
    """
    if _has_a_format_of_counts(source):
        return {"counts": True}
    rows = first_rows(source)
    if _are_counts(rows):
        return {"counts": True}
    rows = rows.loc[:, ~rows.columns.duplicated()]
    rows = rows[[name for name, column in rows.items() if not is_row_index(name, column)]]
    in_a_log = _by_name(rows, _IN_A_LOG, numeric=_IN_A_LOG.keys() - {"user", "item"})
    if not ("label" in in_a_log and is_binary(cells.parse(rows[in_a_log["label"]])[0])):
        in_a_log.pop("position", None)
    if {"user", "item"} <= in_a_log.keys():
        others = {role: header for role, header in in_a_log.items() if role != "user"}
        user = _user_column(source, rows.drop(columns=list(others.values())))
        if user is None:
            return _without_user(others, in_a_log["user"])
        in_a_log["user"] = user
    ids = in_a_log.keys() & {"user", "item"}
    in_events = _by_name(rows, _IN_EVENTS)
    if len(ids) < 2 and in_events.keys() == _IN_EVENTS.keys():
        return _for_a_table(rows.drop(columns=list(in_events.values())), True) | in_events
    slots = ids == {"item"} and "position" in in_a_log  # impressions need no user
    if len(ids) < 2 and not slots and ((labelled and not ids) or rows.shape[1] > _WIDEST_LOG):
        return _for_a_table(rows, False)
    free = [header for header in rows if header not in in_a_log.values()]
    if slots:
        return in_a_log
    if ids == {"item"} and free and _is_segment(source, rows[free[0]]):
        return _without_user(in_a_log, free[0])
    for role in (role for role in ("user", "item") if role not in ids):
        if not free:
            raise DataError(f"No column is left for the {role}. A log needs both ids.")
        in_a_log[role] = free.pop(0)
    if not ids and "label" not in in_a_log and free and _is_numeric(rows[free[0]]):
        in_a_log["label"] = free[0]
    roles = {role: in_a_log[role] for role in ("user", "item", *_IN_A_LOG) if role in in_a_log}
    if labelled or "label" in roles:
        return roles
    return roles | _of_a_shop(rows[free])


def _of_a_shop(rows: pd.DataFrame) -> dict[str, str]:
    """The kind of event or the quantity of an invoice line and, with either, its time."""
    roles = _in_words(rows) | _by_name(rows, {"weight": _QUANTITY}, numeric={"weight"})
    if roles:
        roles |= _by_name(rows, {"time": _MOMENT})
    return roles


def _user_column(source: Source, rows: pd.DataFrame) -> str | None:
    """The one that is named as users' ids are, or else the first that does not describe users."""
    named = [header for header in rows if re.match(_IN_A_LOG["user"], header, re.I)]
    for header in named:
        if re.match(_ID_OF_USER, header, re.I):
            return header
    for header in named:
        if not re.match(_TRAIT_OF_USER, header, re.I) and not _is_segment(source, rows[header]):
            return header
    return None


def _is_segment(source: Source, top: pd.Series) -> bool:
    """Whether a column has too few values to be users. A file may be sorted by it, so read all."""
    if top.nunique() >= _FEWEST_USERS:
        return False
    column = read_table(source, {"segment": str(top.name)}).frame["segment"]
    return len(column) >= _ROWS_TO_TELL and column.nunique() < _FEWEST_USERS


def _without_user(roles: dict[str, str], segment: str) -> dict[str, str]:
    """Impressions need no user if they have slots or a context."""
    if "position" in roles:
        return roles
    return roles | {"context": segment}


def _in_words(rows: pd.DataFrame) -> dict[str, str]:
    """A label such as view, cart or purchase, and which of its words are positive."""
    for header in _by_name(rows, {"label": _WORDS_HEADER}).values():
        words = sorted(set(rows[header].str.strip()))
        positive = [word for word in words if re.fullmatch(_POSITIVE_WORD, word, re.I)]
        if 0 < len(positive) < len(words):
            return {"label": header, "positive": ",".join(positive)}
    return {}


def may_be_counts(data: Source, given: Mapping[str, Any]) -> bool:
    """Whether data that was given no id and no label looks like a count matrix."""
    if given.get("id") or given.get("label"):
        return False
    data = FileOptions.among(given).main_file(data)
    return _has_a_format_of_counts(data) or _are_counts(first_rows(data))


def _has_a_format_of_counts(source: Source) -> bool:
    if not isinstance(source, str | os.PathLike):
        return hasattr(source, "obs_names")
    path = Path(source)
    return path.suffix.lower() in _OF_COUNTS or any(path.glob("**/matrix.mtx*"))


def _are_counts(rows: pd.DataFrame) -> bool:
    """Names, then many columns with no gap and many zeros, and none named like a label."""
    if list(rows.columns[:3]) == ["Geneid", "Chr", "Start"]:  # featureCounts
        return True
    if rows.shape[1] < _NARROWEST_COUNTS or "label" in _by_name(rows, _IN_A_TABLE):
        return False
    numbers, _ = cells.parse(rows.iloc[:, 1:200].to_numpy().ravel(), words=False)
    zeros = np.mean(numbers == 0) if (numbers >= 0).all() else 0
    return bool(zeros > 0.05) and not _is_numeric(rows.iloc[:, 0])


def _for_a_table(rows: pd.DataFrame, of_events: bool) -> dict[str, str]:
    roles = _by_name(rows, _IN_A_TABLE)
    free = [header for header in rows if header not in roles.values()]
    if "id" not in roles and "group" in roles and (of_events or rows[roles["group"]].is_unique):
        roles["id"] = roles.pop("group")
    if free and (role := "id" if of_events else "label") not in roles:
        roles[role] = free[0 if of_events else -1]
    outcomes = [h for h in free if re.match("label|outcome|target", h, re.I) and "," not in h]
    if others := [header for header in outcomes if header != roles.get("label")]:
        roles["drop"] = ",".join(others)  # one outcome often gives another away
    return roles


def _by_name(
    rows: pd.DataFrame, usual: dict[str, str], numeric: set[str] | None = None
) -> dict[str, str]:
    roles: dict[str, str] = {}
    for role, pattern in usual.items():
        fitting = (h for h in rows if h not in roles.values() and re.match(pattern, h, re.I))
        if header := next(
            (h for h in fitting if role not in (numeric or ()) or _is_numeric(rows[h])), None
        ):
            roles[role] = header
    return roles


def _is_numeric(column: pd.Series) -> bool:
    numbers, gaps = cells.parse(column)
    return bool(np.isfinite(numbers[~gaps]).all())
