"""Where an experiment's data comes from."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from unskew.config import Config
from unskew.data.observations import Context, Observations
from unskew.data.prepare import prepare
from unskew.data.simulator import Simulation, simulate
from unskew.errors import ConfigError
from unskew.files import staged
from unskew.progress import Progress
from unskew.readers.counts import CountsFile
from unskew.readers.fetch import fetch, published
from unskew.readers.own import Roles, read_own


class Files(Roles):
    log: str
    random: str | None = None
    user_features: str | None = None
    item_features: str | None = None


class Source(Config):
    published: str | None = None
    simulated: Simulation | None = None
    files: Files | None = None
    counts: CountsFile | None = None
    positive: str | None = None
    features: bool = False
    """Whether to use a published data set's own features."""

    @model_validator(mode="after")
    def _exactly_one(self) -> Self:
        if [self.published, self.simulated, self.files, self.counts].count(None) != 3:
            raise ValueError("give exactly one of published, simulated, files and counts.")
        return self

    @property
    def credit(self) -> str:
        if self.published:
            return published(self.published).credit
        if self.counts:
            return f"The file {self.counts.file}."
        return f"The file {self.files.log}." if self.files else "Simulated, so the truth is known."

    def read(self, name: str, workspace: Path, raw: Path, progress: Progress) -> Any:
        """Published and simulated files are kept in `raw`. Users' own stay where they are."""
        if self.counts:
            return self.counts.read(workspace)
        if self.files:
            others = self.files.random, self.files.user_features, self.files.item_features
            paths = (workspace / name if name else None for name in others)
            data, _ = read_own(workspace / self.files.log, self.files, *paths)
        elif self.simulated:
            data = simulate(self.simulated)
            for part, rows in data.parts().items():
                with staged(raw / name / f"{part}.csv") as draft:
                    rows.to_frame().to_csv(draft, index=False, float_format="%.6g")
        else:
            source = published(self.published or "")
            data = source.read(fetch(source, raw, progress))
            if not isinstance(data, Observations):
                return data
            data = data if self.features else replace(data, context=Context())
        if self.features and not data.context.tables():
            raise ConfigError(f"Experiment {name}: its data has no features. Remove `features`.")
        return prepare(data, self.positive)
