"""The door through which logs are read: a user's own, published or simulated."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from unskew.core.reader import Reader, Reading
from unskew.errors import ConfigError
from unskew.files import staged
from unskew.logs.data.observations import Observations
from unskew.logs.data.prepare import prepare
from unskew.logs.data.simulator import Simulation, simulate
from unskew.logs.readers.account import account
from unskew.logs.readers.coat import COAT
from unskew.logs.readers.kuairec import KUAIREC
from unskew.logs.readers.movielens import MOVIELENS
from unskew.logs.readers.own import LogRoles, read_own
from unskew.logs.readers.yahoo import YAHOO_R3
from unskew.logs.scores import evaluate_pairs

__all__ = ["LogFiles", "LogReader", "Simulation", "evaluate_pairs"]

_SIDE_FILES = "random", "user_features", "item_features"


class LogFiles(LogRoles):
    """A user's log in an experiment file."""

    log: str
    random: str | None = None
    user_features: str | None = None
    item_features: str | None = None


class LogReader(Reader):
    key, what, task = "files", "interactions (--user and --item)", "debiasing"
    roles = (*LogRoles.model_fields, *_SIDE_FILES, "positive")
    files = ("log", *_SIDE_FILES)
    published = (COAT, YAHOO_R3, *KUAIREC, *MOVIELENS)

    def read(self, data: Any, roles: Mapping[str, Any]) -> Reading[Observations]:
        if not roles.keys() & {"user", "context", "position"}:
            raise ConfigError(
                "A log needs --user. If it has no user ids, name the columns that describe each "
                "request with --context."
            )
        columns = {role: roles[role] for role in roles.keys() & LogRoles.model_fields.keys()}
        others = (roles.get(name) for name in _SIDE_FILES)
        rows, tables = read_own(data, LogRoles.parse(columns, "Column roles"), *others)
        rows = prepare(rows, roles.get("positive"))
        return Reading(rows, partial(account, rows, tables))

    def with_accounting(self, reading: Reading[Observations]) -> Observations:
        context = replace(reading.data.context, accounting=reading.account().summary["rows"])
        return replace(reading.data, context=context)

    def as_source(self, file: str, roles: Mapping[str, Any]) -> dict[str, Any]:
        """The rule stands beside the files, since published and simulated logs take it too."""
        own = {role: value for role, value in roles.items() if role != "positive"}
        rule = {"positive": roles["positive"]} if "positive" in roles else {}
        return {self.key: {"log": file, **own}} | rule

    def simulated(self, simulation: Simulation, folder: Path) -> Observations:
        data = simulate(simulation)
        for part, rows in data.parts().items():
            with staged(folder / f"{part}.csv") as draft:
                rows.to_frame().to_csv(draft, index=False, float_format="%.6g")
        return data

    def prepared(self, data: Observations, positive: str | None, features: bool) -> Observations:
        if features and not data.context.tables():
            raise ConfigError("This data has no features. Remove `features` from its source.")
        if not features:
            bare = replace(data.context, user_features=None, item_features=None)
            data = replace(data, context=bare)
        return prepare(data, positive)
