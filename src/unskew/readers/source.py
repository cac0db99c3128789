"""Where an experiment's data comes from."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from unskew.config import Config
from unskew.data.observations import Context, Observations
from unskew.data.prepare import prepare
from unskew.data.simulator import Simulation, simulate
from unskew.data.table_simulator import TableSimulation, simulate_table
from unskew.data.threshold import Threshold
from unskew.errors import ConfigError, suggest
from unskew.files import staged
from unskew.progress import Progress
from unskew.readers.account import account
from unskew.readers.counts import CountsFile
from unskew.readers.fetch import fetch, published
from unskew.readers.own import Roles, read_own
from unskew.readers.panels import TableRoles, read_panel


class Files(Roles):
    log: str
    random: str | None = None
    user_features: str | None = None
    item_features: str | None = None


class TableFiles(TableRoles):
    file: str
    outcomes: str | None = None

    def read(self, workspace: Path) -> Any:
        outcomes = workspace / self.outcomes if self.outcomes else None
        data, tables = read_panel(workspace / self.file, self, outcomes)
        return replace(data, accounting=account(data, tables)[0]["rows"])


class Source(Config):
    published: str | None = None
    simulated: Simulation | None = None
    files: Files | None = None
    table: TableFiles | None = None
    simulated_table: TableSimulation | None = None
    counts: CountsFile | None = None
    positive: str | None = None
    label: str | None = None
    """Which outcome to predict, of a published data set that has several."""
    features: bool = False
    """Whether to use a published data set's own features."""

    @model_validator(mode="after")
    def _exactly_one(self) -> Self:
        kinds = "published", "simulated", "simulated_table", "files", "table", "counts"
        if sum(getattr(self, kind) is not None for kind in kinds) != 1:
            raise ValueError(f"give exactly one of {', '.join(kinds)}.")
        if self.positive and (self.table or self.simulated_table or self.counts):
            raise ValueError("positive is for interactions. A table takes it under `table`.")
        return self

    def check(self) -> None:
        labels = published(self.published).labels if self.published else {}
        if self.label and self.label not in labels:
            choices = suggest(self.label, labels) if labels else "Remove source.label."
            raise ConfigError(f"the source has no label {self.label!r}. {choices}")
        if self.positive:
            Threshold.parse(self.positive)

    @property
    def own_files(self) -> list[str]:
        given = dict(self.files or self.table or self.counts or {})
        keys = "log", "random", "user_features", "item_features", "file", "outcomes"
        return [given[key] for key in keys if given.get(key)]

    @property
    def is_simulated(self) -> bool:
        return bool(self.simulated or self.simulated_table)

    @property
    def credit(self) -> str:
        if self.published:
            return published(self.published).credit
        if own := self.table or self.counts:
            return f"The file {own.file}."
        return f"The file {self.files.log}." if self.files else "Simulated, so the truth is known."

    def read(self, name: str, workspace: Path, raw: Path, progress: Progress) -> Any:
        """Published and simulated files are kept in `raw`. Users' own stay where they are."""
        if own := self.table or self.counts:
            return own.read(workspace)
        if self.simulated_table:
            return _simulated_table(self.simulated_table, raw / name / "table.csv")
        if self.files:
            others = self.files.random, self.files.user_features, self.files.item_features
            paths = (workspace / name if name else None for name in others)
            data, tables = read_own(workspace / self.files.log, self.files, *paths)
            data = self._prepared(data, name)
            accounting = account(data, tables)[0]["rows"]
            return replace(data, context=replace(data.context, accounting=accounting))
        if self.simulated:
            return self._prepared(_simulated_log(self.simulated, raw / name), name)
        source = published(self.published or "")
        data = source.labels.get(self.label or "", source.read)(fetch(source, raw, progress))
        if not isinstance(data, Observations):
            return data
        return self._prepared(data if self.features else replace(data, context=Context()), name)

    def _prepared(self, data: Observations, name: str) -> Observations:
        if self.features and not data.context.tables():
            raise ConfigError(f"Experiment {name}: its data has no features. Remove `features`.")
        return prepare(data, self.positive)


def _simulated_log(simulation: Simulation, folder: Path) -> Observations:
    data = simulate(simulation)
    for part, rows in data.parts().items():
        with staged(folder / f"{part}.csv") as draft:
            rows.to_frame().to_csv(draft, index=False, float_format="%.6g")
    return data


def _simulated_table(simulation: TableSimulation, file: Path) -> Any:
    with staged(file) as draft:
        simulate_table(simulation).to_csv(draft, index=False, float_format="%.4g")
    return read_panel(file, TableRoles(id="id", label="outcome"))[0]
