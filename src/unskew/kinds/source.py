"""Where an experiment's data comes from."""

from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from unskew.config import Config
from unskew.core.data import Dataset
from unskew.core.reader import Reader
from unskew.counts.reader import CountsFile
from unskew.errors import ConfigError, suggest
from unskew.io.download import fetch
from unskew.io.threshold import Threshold
from unskew.kinds.readers import LOGS, READERS, TABLES, published
from unskew.logs.reader import LogFiles, Simulation
from unskew.progress import Progress
from unskew.tables.reader import TableFiles, TableSimulation


class DataSource(Config):
    published: str | None = None
    simulated: Simulation | None = None
    files: LogFiles | None = None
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
    def is_simulated(self) -> bool:
        return bool(self.simulated or self.simulated_table)

    @property
    def own_files(self) -> list[str]:
        reader, given = self._own or (LOGS, {})
        return [given[key] for key in reader.files if key in given]

    @property
    def credit(self) -> str:
        if self.published:
            return published(self.published).credit
        return (
            f"The file {self.own_files[0]}." if self._own else "Simulated, so the truth is known."
        )

    def read(self, name: str, workspace: Path, raw: Path, progress: Progress) -> Dataset:
        """Published and simulated files are kept in `raw`. Users' own stay where they are."""
        if self._own:
            reader, roles = self._own
            roles |= {key: workspace / roles[key] for key in reader.files if key in roles}
            return reader.with_accounting(reader.read(roles.pop(reader.files[0]), roles))
        if self.simulated_table:
            return TABLES.simulated(self.simulated_table, raw / name)
        if self.simulated:
            data = LOGS.simulated(self.simulated, raw / name)
            return LOGS.prepared(data, self.positive, self.features or bool(data.context.tables()))
        source = published(self.published or "")
        data = source.labels.get(self.label or "", source.read)(fetch(source, raw, progress))
        reader = next(reader for reader in READERS if source in reader.published)
        return reader.prepared(data, self.positive, self.features)

    @property
    def _own(self) -> tuple[Reader, dict[str, Any]] | None:
        """For a user's own files: their reader, and the files and roles to give it."""
        for reader in READERS:
            if files := getattr(self, reader.key):
                rule = {"positive": self.positive} if self.positive else {}
                return reader, files.model_dump(exclude_defaults=True) | rule
        return None
