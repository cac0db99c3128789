"""Requests for one user's list. Those that arrive together are answered by one call."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias

from unskew.ops.champion import ServedModel
from unskew.ops.protocol import Answer

_Waiting: TypeAlias = list[tuple[str, asyncio.Future[Answer | None]]]


class RequestBatcher:
    """Scores single-user requests together. A batch is whatever came during the last one."""

    def __init__(self, current: Callable[[], ServedModel]) -> None:
        self._current = current
        self._thread = ThreadPoolExecutor(1)
        self._waiting: defaultdict[tuple[str, int | None], _Waiting] = defaultdict(list)
        self._working: asyncio.Task[None] | None = None

    def list_for(self, column: str, user: str, k: int | None) -> asyncio.Future[Answer | None]:
        """Queue a request. Its future gives None if it must be answered on its own after all."""
        answer = asyncio.get_running_loop().create_future()
        self._waiting[column, k].append((user, answer))
        if self._working is None or self._working.done():
            self._working = asyncio.create_task(self._work())
        return answer

    async def _work(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            column, k = next(iter(self._waiting))  # the oldest group
            batch = self._waiting.pop((column, k))
            users = list(dict.fromkeys(user for user, _ in batch))
            try:
                lists = await loop.run_in_executor(self._thread, self._lists, column, users, k)
            except Exception:  # each request is retried alone, so only the faulty one fails
                lists = {}
            for user, answer in batch:
                listed = lists.get(user)
                if listed and "random" in listed.records[0]:
                    del lists[user]  # a user's next request needs a draw of its own
                if not answer.done():
                    answer.set_result(listed)

    def _lists(self, column: str, users: list[str], k: int | None) -> dict[str, Answer]:
        model, version = self._current()
        columns = model._recommend_columns(column, users, k) or {}
        lists = defaultdict(list)
        for row in zip(*(values.tolist() for values in columns.values()), strict=True):
            record = dict(zip(columns, row, strict=True))
            lists[record["user"]].append(record)
        return {user: Answer(records, version) for user, records in lists.items()}
