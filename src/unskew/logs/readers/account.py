"""How a log was read, for `unskew check`."""

from collections.abc import Iterator, Sequence
from typing import Any

from unskew.core.reader import Account
from unskew.io import Table
from unskew.io.account import count_rows, files_of, rows_in_words
from unskew.logs.data.baskets import Habits
from unskew.logs.data.observations import Feedback, Observations
from unskew.logs.data.vocabulary import Vocabulary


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
    return Account(summary, [*read_as, task, *rows, *_habits_in_words(data)])


def _habits_in_words(data: Observations) -> Iterator[str]:
    if data.context.comes_back:
        habits = Habits.of(data.log, data.context.dated)
        yield (
            f"Users come back: {habits.repeats / habits.later:.0%} of the items in their later "
            "baskets are repeats. Lists offer those again, unless you give --drop-seen."
        )
    if data.context.funnel:
        yield "Other events lead to the positive ones, so they count as evidence and hide no item."
