"""The catalog as DVC sees it: which datasets are files that it can watch, and where they lie."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml
from omegaconf.errors import OmegaConfBaseException

from unskew.errors import ConfigError
from unskew.experiments.experiment import Experiment
from unskew.pipelines.catalog import add_raw_entries, resolve_patterns
from unskew.pipelines.experiments import loader_of

_ANY_METHOD = "ANY-METHOD"


class DvcCatalog:
    """The catalog of `conf/base`, or with `overrides` the one that a run has."""

    def __init__(self, workspace: Path, experiments: Iterable[Experiment], overrides: bool) -> None:
        try:
            entries = loader_of(workspace, overrides)["catalog"]
        except (OmegaConfBaseException, yaml.YAMLError) as error:
            raise ConfigError(f"DVC needs a catalog that conf/base completes: {error}") from error
        # Kedro would look the credentials up, and a clone may not have them yet.
        self._entries = _without_credentials(add_raw_entries(entries, experiments))
        self._resolved: dict[str, dict[str, Any]] = {}

    def entry(self, dataset: str) -> dict[str, Any]:
        """Return a dataset's entry, which is empty if the dataset is not stored."""
        if dataset.startswith("params:"):
            return {}
        if dataset not in self._resolved:
            self._resolved[dataset] = resolve_patterns(self._entries, [dataset]).get(dataset, {})
        return self._resolved[dataset]

    def files(self, datasets: Iterable[str]) -> list[str]:
        """Return the local paths, less journals. An experiment's models count as one folder."""
        paths = (self._file(dataset) for dataset in datasets if not dataset.endswith(".journal"))
        return sorted({path for path in paths if path})

    def unwatched(self, datasets: Iterable[str]) -> list[str]:
        """Return the datasets that can change with no change to a local file."""
        unwatched = []
        for dataset in sorted(datasets):
            entry = self.entry(dataset)
            # The `filepath` of a query holds its text, and not its rows.
            if entry and (not self._file(dataset) or "Query" in entry["type"]):
                unwatched.append(dataset)
        return unwatched

    def versioned_files(self, datasets: Iterable[str]) -> list[str]:
        return self.files(dataset for dataset in datasets if self.entry(dataset).get("versioned"))

    def _file(self, dataset: str) -> str | None:
        path = self.entry(dataset).get("filepath")
        if not path or "://" in path:
            return None
        name, _, kind = dataset.partition(".")
        if kind == "model" or kind.endswith("_models"):
            pattern_path = self.entry(f"{name}.{_ANY_METHOD}_models").get("filepath", "")
            folder = pattern_path.partition(f"/{_ANY_METHOD}")[0]
            if path.startswith(f"{folder}/"):
                return folder
        return path


def _without_credentials(entry: dict[str, Any]) -> dict[str, Any]:
    stripped = {}
    for key, value in entry.items():
        if key != "credentials":
            if isinstance(value, dict):
                value = _without_credentials(value)
            stripped[key] = value
    return stripped
