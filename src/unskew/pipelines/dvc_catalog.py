"""The catalog as DVC sees it: which datasets are files that it can watch, and where they lie."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml
from omegaconf.errors import OmegaConfBaseException

from unskew.errors import ConfigError
from unskew.experiments.experiment import Experiment
from unskew.pipelines.catalog import completed, explicit
from unskew.pipelines.experiments import loader_of

_ANY_METHOD = "ANY-METHOD"


class DvcCatalog:
    """That of `conf/base`, or with `overrides` the one that a run has."""

    def __init__(self, workspace: Path, experiments: Iterable[Experiment], overrides: bool) -> None:
        try:
            written = loader_of(workspace, overrides)["catalog"]
        except (OmegaConfBaseException, yaml.YAMLError) as error:
            raise ConfigError(f"DVC needs a catalog that conf/base completes: {error}") from error
        # Kedro would look the credentials up, and a clone may not have them yet.
        self._entries = _without_credentials(completed(written, experiments))
        self._resolved: dict[str, dict[str, Any]] = {}

    def entry(self, dataset: str) -> dict[str, Any]:
        """Empty for one that is not stored."""
        if dataset.startswith("params:"):
            return {}
        if dataset not in self._resolved:
            self._resolved[dataset] = explicit(self._entries, [dataset]).get(dataset, {})
        return self._resolved[dataset]

    def files(self, datasets: Iterable[str]) -> list[str]:
        """Those on this disk. An experiment's models are one folder. Its journal is left out."""
        paths = (self._file(dataset) for dataset in datasets if not dataset.endswith(".journal"))
        return sorted({path for path in paths if path})

    def unwatched(self, datasets: Iterable[str]) -> list[str]:
        """Those that can change with no change to a file on this disk."""
        found = []
        for dataset in sorted(datasets):
            entry = self.entry(dataset)
            # The `filepath` of a query holds its text, and not its rows.
            if entry and (not self._file(dataset) or "Query" in entry["type"]):
                found.append(dataset)
        return found

    def versioned_files(self, datasets: Iterable[str]) -> list[str]:
        return self.files(dataset for dataset in datasets if self.entry(dataset).get("versioned"))

    def _file(self, dataset: str) -> str | None:
        path = self.entry(dataset).get("filepath")
        if not path or "://" in path:
            return None
        name, _, kind = dataset.partition(".")
        if kind == "model" or kind.endswith("_models"):
            of_any = self.entry(f"{name}.{_ANY_METHOD}_models").get("filepath", "")
            folder = of_any.partition(f"/{_ANY_METHOD}")[0]
            if path.startswith(f"{folder}/"):
                return folder
        return path


def _without_credentials(entry: dict[str, Any]) -> dict[str, Any]:
    kept = {}
    for key, value in entry.items():
        if key != "credentials":
            kept[key] = _without_credentials(value) if isinstance(value, dict) else value
    return kept
