"""Where an experiment's data comes from."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import model_validator

from unskew.config import Config
from unskew.core.data import Dataset
from unskew.core.reader import Reader
from unskew.counts.reader import CountsFile
from unskew.errors import ConfigError, suggest
from unskew.io.download import fetch
from unskew.io.remote import address_of
from unskew.io.threshold import Threshold
from unskew.kinds.readers import LOGS, READERS, TABLES, published, read_given, reader_for
from unskew.logs.reader import ImpressionSimulation, LogFiles, Simulation
from unskew.progress import Progress
from unskew.safeguards.uploads import without_credentials
from unskew.tables.reader import TableFiles, TableSimulation

IN_MEMORY = "<in memory>"
"""Stands for the path of a table that was given in Python."""


class DataSource(Config):
    published: str | None = None
    """A data set that `unskew fetch` knows."""
    simulated: Simulation | None = None
    """A confounded log with a random sample and a known truth."""
    files: LogFiles | None = None
    """A `log`, its other files and its roles. A path starts at the project's root, or `s3://`."""
    table: TableFiles | None = None
    """A `file`, any `outcomes`, and the roles. Without a `label`, the task is density."""
    simulated_table: TableSimulation | None = None
    """A table whose rows differ in how much of them is observed."""
    simulated_impressions: ImpressionSimulation | None = None
    """Ranked impressions with a known position effect."""
    counts: CountsFile | None = None
    """A matrix of cells and genes."""
    positive: str | None = None
    """Which of a log's labels are positive, such as `">=4"`."""
    label: str | None = None
    """Which outcome to predict, of a published data set that has several."""
    features: bool = False
    """Whether to use a published data set's own features."""

    @model_validator(mode="after")
    def _exactly_one(self) -> Self:
        simulated = "simulated", "simulated_impressions", "simulated_table"
        kinds = "published", *simulated, "files", "table", "counts"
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
    def origin(self) -> Literal["own", "published", "simulated"]:
        return "own" if self._own else "published" if self.published else "simulated"

    @property
    def paths(self) -> dict[str, str]:
        """A user's own files, by their keys. The data itself comes first."""
        reader, given = self._own or (LOGS, {})
        return {key: given[key] for key in reader.files if key in given}

    @property
    def own_files(self) -> list[str]:
        """None, if any of the data was given in memory."""
        return [] if self.was_in_memory else list(self.paths.values())

    @property
    def was_in_memory(self) -> bool:
        return IN_MEMORY in self.paths.values()

    @property
    def credit(self) -> str:
        if self.published:
            return published(self.published).credit
        if self.origin == "simulated":
            return "Simulated, so the truth is known."
        if not self.own_files:
            return "Rows given in Python."
        return f"The file {without_credentials(self.own_files[0])}."

    def read(self, name: str, workspace: Path, raw: Path, progress: Progress) -> Dataset:
        """Without a catalog. Published and simulated files are kept in `raw`."""
        if self._own:
            return self.read_own(
                {key: address_of(p) or workspace / p for key, p in self.paths.items()}
            )
        if self.published:
            return self.read_published(fetch(published(self.published), raw, progress))
        return self.simulate(raw / name)

    def read_own(self, files: Mapping[str, Any]) -> Dataset:
        """`files` has a path or a table for each key of `paths`."""
        assert self._own
        reader, roles = self._own
        roles |= files
        return reader.with_accounting(reader.read(roles.pop(reader.files[0]), roles))

    def fetch(self, folder: Path, progress: Progress) -> Path:
        """The folder of the published files, which are downloaded if this one is empty."""
        filled = folder.is_dir() and any(folder.iterdir())
        return folder if filled else fetch(published(self.published or ""), folder.parent, progress)

    def read_published(self, folder: Path) -> Dataset:
        source = published(self.published or "")
        data = source.labels.get(self.label or "", source.read)(folder)
        reader = next(reader for reader in READERS if source in reader.published)
        return reader.prepared(data, self.positive, self.features)

    def simulate(self, folder: Path) -> Dataset:
        """It also leaves the rows in `folder`, as CSV."""
        if self.simulated_table:
            return TABLES.simulated(self.simulated_table, folder)
        settings = self.simulated or self.simulated_impressions
        assert settings
        data = LOGS.simulated(settings, folder)
        return LOGS.prepared(data, self.positive, self.features or bool(data.context.tables()))

    @property
    def _own(self) -> tuple[Reader, dict[str, Any]] | None:
        """For a user's own files: their reader, and the files and roles to give it."""
        for reader in READERS:
            if files := getattr(self, reader.key):
                rule = {"positive": self.positive} if self.positive else {}
                return reader, files.model_dump(exclude_defaults=True) | rule
        return None


def read_with_source(data: object, given: Mapping[str, Any]) -> tuple[dict[str, Any], Any]:
    """The `source` of an experiment on a user's data, and the data set, which is read once."""
    reader, roles = reader_for(given)
    rows = reader.with_accounting(read_given(data, roles))

    def place(file: object) -> str:
        if not isinstance(file, str | os.PathLike):
            return IN_MEMORY
        return address_of(file) or str(Path(file).absolute())

    roles |= {key: place(roles[key]) for key in reader.files if key in roles}
    return reader.as_source(place(data), roles), rows
