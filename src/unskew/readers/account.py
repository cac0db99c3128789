"""How a user's files were read, and what became of every row."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from unskew.data.observations import Kind, Observations
from unskew.data.vocabulary import Vocabulary
from unskew.errors import DataError
from unskew.readers.tables import Source, Table, cells, first_rows

_USUAL_NAMES = {
    "random_flag": r"(is.?)?rand(om)?(.?flag)?$",
    "propensity": r".*(propensity|pscore)",
    "conversion": r".*(conver|purchase|bought)",
    "label": r".*(rating|stars|label|click|liked?$|watch.?ratio|feedback|score)",
    "user": r".*(user|customer|client|member|shopper|visitor|listener|reader)|uid$",
    "item": r".*(item|product|movie|film|video|song|track|article|book|sku)|iid$",
}


def account(data: Observations, tables: Sequence[Table]) -> dict[str, Any]:
    """`data` is as `prepare` left it. Rows read = dropped + merged + those in `kept`."""
    kept = {name: len(rows) for name, rows in data.parts().items()}
    usable = sum(len(table.frame) for table in tables)
    if data.context.kind is Kind.CONVERSIONS:
        kept["without_a_click"] = usable - sum(kept.values())
    dropped = sum((Counter(table.dropped) for table in tables), Counter[str]())
    parts = data.parts().values()
    return {
        "files": [{"file": t.origin, "format": t.form, "columns": t.columns} for t in tables],
        "task": data.task,
        "kind": data.context.kind,
        "rows": {
            "read": usable + sum(dropped.values()),
            "dropped": dropped,
            "merged": usable - sum(kept.values()),
            "kept": kept,
        },
        "users": len(Vocabulary.of(*(rows.users for rows in parts))),
        "items": len(Vocabulary.of(*(rows.items for rows in parts))),
        "mean_target": {name: float(rows.targets.mean()) for name, rows in data.parts().items()},
    }


def propose_roles(source: Source) -> dict[str, str]:
    """By the headers where they are usual ones, and otherwise by the usual order."""
    rows, roles = first_rows(source), dict[str, str]()
    headers = list(map(str, rows.columns))

    def numeric(header: str) -> bool:
        numbers, gaps = cells.parse(rows.iloc[:, headers.index(header)])
        return bool(np.isfinite(numbers[~gaps]).all())

    def free() -> list[str]:
        return [header for header in headers if header and header not in roles.values()]

    for role, usual in _USUAL_NAMES.items():
        fitting = (h for h in free() if re.match(usual, h, re.I))
        if header := next((h for h in fitting if role in ("user", "item") or numeric(h)), None):
            roles[role] = header
    by_order = not roles.keys() & {"user", "item"}
    for role in (role for role in ("user", "item") if role not in roles):
        if not free():
            raise DataError(f"{source} has no column left for the {role}. A log needs both ids.")
        roles[role] = free()[0]
    if by_order and "label" not in roles and free() and numeric(free()[0]):
        roles["label"] = free()[0]
    return {role: roles[role] for role in ("user", "item", *_USUAL_NAMES) if role in roles}
