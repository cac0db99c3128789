"""The reader of tables and series: a user's own, published or simulated."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from unskew.core.reader import Account, ImputeRequest, Reader, Reading, WeightRequest
from unskew.errors import ConfigError
from unskew.files import staged
from unskew.io import Table
from unskew.progress import Progress
from unskew.results.analysis import Analysis, ImputationOptions, PopulationOptions
from unskew.results.imputed import Imputed
from unskew.results.regression import Regression
from unskew.tables.data.panel import Panel
from unskew.tables.data.simulator import TableSimulation, simulate_table
from unskew.tables.diagnostics.missingness import (
    describe_panel_missingness,
    describe_table_missingness,
)
from unskew.tables.example import screening, visits
from unskew.tables.population.samples import PopulationRequest
from unskew.tables.readers import wide
from unskew.tables.readers.account import account
from unskew.tables.readers.classics import CLASSICS
from unskew.tables.readers.nhanes import NHANES
from unskew.tables.readers.panel_file import read_panel
from unskew.tables.readers.physionet import PHYSIONET
from unskew.tables.readers.random_sample import read_with_random
from unskew.tables.readers.roles import TableRoles
from unskew.tables.scores import evaluate_cases

__all__ = ["TableFiles", "TableReader", "TableSimulation", "evaluate_cases"]

logger = logging.getLogger(__name__)


class TableFiles(TableRoles):
    """A user's table in an experiment file."""

    file: str
    outcomes: str | None = None
    random: str | None = None


class TableReader(Reader):
    key = "table"
    description = "a table, with no --user or --item"
    task = "table"
    roles = (*TableRoles.model_fields, "outcomes", "random")
    files = ("file", "outcomes", "random")
    published = (NHANES, PHYSIONET, *CLASSICS)
    examples = (visits, screening)

    def read(self, data: Any, roles: Mapping[str, Any]) -> Reading[Panel]:
        columns = {role: value for role, value in roles.items() if role not in self.files}
        parsed = TableRoles.parse(columns, "Column roles")
        random = roles.get("random")
        if parsed.variable is not None or roles.get("outcomes") is not None:
            _refuse_sampling_roles(roles, "events. Summarise them in a row for each case")
            panel, tables = read_panel(data, parsed, roles.get("outcomes"))
            return Reading(panel, partial(account, panel, tables))
        if parsed.label is None:
            _refuse_sampling_roles(roles, "a table with no label. Give --label")
        if random is not None or parsed.random_flag is not None or parsed.score is not None:
            panel, tables = read_with_random(data, random, parsed)
            return Reading(panel, partial(_with_gaps, panel, tables, None, parsed))
        whole = wide.read_file(data, parsed)
        panel, tables = wide.panel_of(whole, parsed)
        return Reading(panel, partial(_with_gaps, panel, tables, whole, parsed))

    def impute(self, data: Any, roles: Mapping[str, Any], request: ImputeRequest) -> Imputed:
        """Fill a user's table. Like `estimate`, it needs no torch, and so no task."""
        from unskew.tables.imputation.impute_table import impute_table

        _refuse_sampling_roles(roles, "filling gaps. Leave it out")
        if request.settings or request.out:
            raise ConfigError(
                "Filling a table takes no settings, and returns its result. Omit them."
            )
        options = ImputationOptions.parse(
            {**request.table_options, "seed": request.seed}, "ImputationOptions"
        )
        columns = TableRoles.parse(roles, "Column roles")
        return impute_table(data, columns, request.method, options, request.progress)

    def estimate(
        self,
        data: Any,
        roles: Mapping[str, Any],
        asked: Analysis,
        about_population: Mapping[str, Any],
        progress: Progress,
    ) -> Regression:
        # statsmodels is slow to import
        from unskew.tables.population.analysis import estimate_for_population
        from unskew.tables.regression.estimate import estimate_file

        columns, request = _population_request({**roles, "weight": asked.weight}, about_population)
        if request.population is not None or request.random is not None or columns.random_flag:
            regression = estimate_for_population(data, columns, asked, request, progress)
        elif about_population:
            option = next(iter(about_population)).replace("_", "-")
            raise ConfigError(f"--{option} needs --population FILE, or a random sample.")
        else:
            regression = estimate_file(data, columns, asked, progress)
        for warning in regression.warnings:
            logger.warning("%s", warning)
        return regression

    def weights(self, data: Any, roles: Mapping[str, Any], request: WeightRequest) -> pd.DataFrame:
        from unskew.tables.population.weights import weigh_table

        return weigh_table(data, *_population_request(roles, request.table_options), request)

    def with_accounting(self, reading: Reading[Panel]) -> Panel:
        return replace(reading.data, accounting=reading.account().summary["rows"])

    def simulated(self, simulation: TableSimulation, folder: Path) -> Panel:
        with staged(folder / "table.csv") as draft:
            simulate_table(simulation).to_csv(draft, index=False, float_format="%.4g")
        roles = {"id": "id", "label": "outcome"}
        if simulation.random:
            roles["random_flag"] = "random"
        return self.read(folder / "table.csv", roles).data


def _population_request(
    roles: Mapping[str, Any], about_population: Mapping[str, Any]
) -> tuple[TableRoles, PopulationRequest]:
    """Part the further files from the columns' roles and the options."""
    if "score" in roles:
        raise ConfigError("--score is for `fit` and `compare`. Leave it out.")
    columns = dict(roles)
    options = dict(about_population)
    request = PopulationRequest(
        population=options.pop("population", None),
        random=columns.pop("random", None),
        options=PopulationOptions.parse(options, "The population"),
    )
    return TableRoles.parse(columns, "Column roles"), request


def _refuse_sampling_roles(roles: Mapping[str, Any], purpose: str) -> None:
    for role in "random", "random_flag", "score", "weight":
        if roles.get(role) is not None:
            raise ConfigError(f"--{role.replace('_', '-')} is not for {purpose}.")


def _with_gaps(
    panel: Panel, tables: Sequence[Table], whole: Table | None, roles: TableRoles
) -> Account:
    found = account(panel, tables)
    gaps = (
        describe_table_missingness(whole, roles)
        if whole is not None and len(panel) < len(whole.frame)
        else describe_panel_missingness(panel[~panel.is_random])
    )
    if gaps is None:
        return found
    return Account(found.summary | {"gaps": asdict(gaps)}, found.lines + gaps.lines)
