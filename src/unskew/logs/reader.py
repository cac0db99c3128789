"""The reader of logs: a user's own, published or simulated."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from unskew.core.model import Model
from unskew.core.reader import Account, Reader, Reading, WeightRequest
from unskew.errors import ConfigError, DataError
from unskew.files import staged
from unskew.io import Column, Table
from unskew.logs.data.observations import Observations
from unskew.logs.data.prepare import prepare
from unskew.logs.evaluation.external_lists import evaluate_lists
from unskew.logs.evaluation.external_scores import evaluate_pairs
from unskew.logs.position.estimation import estimate_examination
from unskew.logs.readers.account import account
from unskew.logs.readers.beauty_gowalla import BEAUTY, GOWALLA
from unskew.logs.readers.coat import COAT
from unskew.logs.readers.impressions import KUAIRAND, OPEN_BANDIT
from unskew.logs.readers.kuairand_clicks import KUAIRAND_CLICKS
from unskew.logs.readers.kuairec import KUAIREC
from unskew.logs.readers.log_file import read_own
from unskew.logs.readers.movielens import MOVIELENS
from unskew.logs.readers.online_retail import ONLINE_RETAIL
from unskew.logs.readers.roles import LogRoles
from unskew.logs.readers.shop import quantity_column
from unskew.logs.readers.yahoo import YAHOO_R3
from unskew.logs.simulators.confounded import Simulation, simulate
from unskew.logs.simulators.examples import impressions, shop, site
from unskew.logs.simulators.impressions import ImpressionSimulation, simulate_impressions
from unskew.results.sample_plan import SamplePlan
from unskew.results.valuation import Valuation

if TYPE_CHECKING:
    from unskew.core.search import Job
    from unskew.logs.data.sharded_log import ShardedLog

__all__ = [
    "ImpressionSimulation",
    "LogFiles",
    "LogReader",
    "Simulation",
    "evaluate_lists",
    "evaluate_pairs",
    "quantity_column",
]

_SIDE_FILES = "random", "user_features", "item_features"


class LogFiles(LogRoles):
    """A user's log in an experiment file."""

    log: str
    random: str | None = None
    user_features: str | None = None
    item_features: str | None = None


class LogReader(Reader):
    key = "files"
    description = "interactions (--user and --item)"
    task = "debiasing"
    roles = (*LogRoles.model_fields, *_SIDE_FILES, "positive")
    files = ("log", *_SIDE_FILES)
    examples = (shop, impressions, site)
    published = (
        COAT,
        YAHOO_R3,
        *KUAIREC,
        *MOVIELENS,
        BEAUTY,
        GOWALLA,
        *OPEN_BANDIT,
        KUAIRAND,
        KUAIRAND_CLICKS,
        ONLINE_RETAIL,
    )

    def read(self, data: Any, roles: Mapping[str, Any]) -> Reading[Observations]:
        if not roles.keys() & {"user", "context", "position"}:
            raise ConfigError(
                "A log needs --user. If it has no user ids, name the columns that describe each "
                "request with --context."
            )
        others = {name: roles.get(name) for name in (*_SIDE_FILES, "positive")}
        rows, tables = read_own(data, _of_columns(roles), **others)
        rows = prepare(rows, roles.get("positive"))
        return Reading(rows, partial(_account, rows, tables))

    def read_in_shards(
        self,
        data: Any,
        roles: Mapping[str, Any],
        method: object,
        settings: Mapping[str, Any],
        job: "Job",
    ) -> "ShardedLog | None":
        """On the job's cluster or, if the log is large, for this process's threads.

        None means that it is to be read whole.
        """
        from unskew.logs.readers.shard_eligibility import is_large, obstacle
        from unskew.logs.readers.sharded import read_in_shards

        try:
            if reason := obstacle(data, roles, method, settings):
                raise ConfigError(reason)
            if job.workers or is_large(data, roles, method):
                return read_in_shards(data, _of_columns(roles), roles, job)
        except (ConfigError, DataError):
            # Read whole, the log may serve after all, and a fault is told by its place in it.
            if job.workers and not job.tuning:
                raise
        return None

    def value(
        self, log: Any, roles: Mapping[str, Any], model: Model | None, policy: Any, seed: int
    ) -> Valuation:
        from unskew.logs.policy.inputs import value_policy

        return value_policy(log, roles, model, policy, seed)

    def weights(self, data: Any, roles: Mapping[str, Any], request: WeightRequest) -> pd.DataFrame:
        from unskew.logs.policy.weights import weigh_log

        return weigh_log(data, _of_columns(roles), roles, request)

    def plan(
        self, log: Any, roles: Mapping[str, Any], detect: float | None, scores: Sequence[Column]
    ) -> SamplePlan:
        from unskew.logs.policy.pilot import Pilot
        from unskew.logs.policy.sample_size import plan_sample

        data = self.read(log, roles).data
        pilot = None
        if scores:
            if not (data.random and data.random.positive):
                raise ConfigError(
                    "Scores are measured on the random rows so far. Give --random FILE and any "
                    "--positive RULE, or leave out --score."
                )
            random = roles.get("random")
            pilot = Pilot.read(log, _of_columns(roles), random, roles.get("positive"), scores)
        return plan_sample(data, detect, pilot)

    def with_accounting(self, reading: Reading[Observations]) -> Observations:
        context = replace(reading.data.context, accounting=reading.account().summary["rows"])
        return replace(reading.data, context=context)

    def as_source(self, file: str, roles: Mapping[str, Any]) -> dict[str, Any]:
        """The rule stands beside the files, since published and simulated logs take it too."""
        files = {role: value for role, value in roles.items() if role != "positive"}
        rule = {"positive": roles["positive"]} if "positive" in roles else {}
        return {self.key: {"log": file, **files}} | rule

    def simulated(
        self, simulation: Simulation | ImpressionSimulation, folder: Path
    ) -> Observations:
        data = (
            simulate(simulation)
            if isinstance(simulation, Simulation)
            else simulate_impressions(simulation)
        )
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


def _of_columns(roles: Mapping[str, Any]) -> LogRoles:
    columns = {role: roles[role] for role in roles.keys() & LogRoles.model_fields.keys()}
    return LogRoles.parse(columns, "Column roles")


def _account(rows: Observations, tables: list[Table]) -> Account:
    found = account(rows, tables)
    examination = estimate_examination(rows)
    summary = dict(found.summary)
    lines = list(found.lines)
    if levels := rows.context.levels:
        kinds = {
            name: "numbers" if words is None else "categories" for name, words in levels.items()
        }
        summary["context"] = kinds
        lines.append(f"Context: {', '.join(f'{name} ({kind})' for name, kind in kinds.items())}.")
    if examination:
        summary["position"] = examination.json()
        lines += examination.sentences
    return Account(summary, lines)
