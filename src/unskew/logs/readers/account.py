"""How a log was read, for `unskew check`."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from unskew.core.reader import Account
from unskew.io import Table
from unskew.io.account import count_rows, files_of, rows_in_words
from unskew.logs.data.baskets import Habits
from unskew.logs.data.observations import Feedback, Observations
from unskew.logs.data.vocabulary import Vocabulary

_MOST_LISTED = 30


def account(data: Observations, tables: Sequence[Table]) -> Account:
    parts = data.parts()
    kept = {name: len(rows) for name, rows in parts.items()}
    if data.context.kind is Feedback.CONVERSIONS:
        kept["without_a_click"] = sum(len(table.frame) for table in tables) - sum(kept.values())
    users = len(Vocabulary.of(*(rows.users for rows in parts.values())))
    files, read_as = files_of(tables)
    summary: dict[str, Any] = {
        "files": files,
        "task": data.task,
        "kind": data.context.kind,
        "rows": count_rows(tables, kept),
        "users": None if data.context.anonymous else users,
        "items": len(Vocabulary.of(*(rows.items for rows in parts.values()))),
        "mean_target": {name: float(rows.targets.mean()) for name, rows in parts.items()},
    }
    who = "no user ids" if data.context.anonymous else f"{users:,} users"
    task = f"The task is {data.task}: {who}, {summary['items']:,} items."
    merging = "the pair has another row"
    rows = rows_in_words(summary, data.task == "debiasing", merging)
    summary |= {"comes_back": data.context.comes_back, "funnel": data.context.funnel}
    lines = [*read_as, task, *rows, *_habits_in_words(data)]
    for side, features in (
        ("user", data.context.user_features),
        ("item", data.context.item_features),
    ):
        if features:
            summary[f"{side}_features"] = dict(features.column_types)
            lines += _features_in_words(side, features.column_types)
    return Account(summary, lines)


def _features_in_words(side: str, types: Mapping[str, str]) -> Iterator[str]:
    for name, kind in islice(types.items(), _MOST_LISTED):
        yield f"{side.capitalize()} feature: {name}, {kind}"
    if len(types) > _MOST_LISTED:
        yield f"--json lists the other {side} features."


def _habits_in_words(data: Observations) -> Iterator[str]:
    if data.context.comes_back:
        habits = Habits.of(data.log, data.context.dated)
        yield (
            f"Users come back: {habits.repeats / habits.later:.0%} of the items in their later "
            "baskets are repeats. Lists offer those again, unless you give --drop-seen."
        )
    if data.context.funnel:
        yield "Other events lead to the positive ones, so they count as evidence and hide no item."
