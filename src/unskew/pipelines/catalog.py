"""The catalog as a run needs it: with the experiments' raw files, and whatever its age."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from kedro.io import AbstractDataset, AbstractVersionedDataset, CatalogConfigResolver
from kedro.io.catalog_config_resolver import DEFAULT_RUNTIME_PATTERN

from unskew.experiments.experiment import Experiment
from unskew.kinds.readers import published

Entries: TypeAlias = dict[str, dict[str, Any]]

_OURS = "unskew.pipelines.datasets"
_RAW = {"type": f"{_OURS}.FolderDataset", "metadata": {"kedro-viz": {"layer": "raw"}}}


def completed(written: Entries, experiments: Iterable[Experiment]) -> Entries:
    """An entry that the user wrote is never replaced."""
    resolver = _resolver({name: {} for name in written})
    raw = {name: entry for e in experiments for name, entry in _raw(e, written).items()}
    raw = {name: entry for name, entry in raw.items() if not resolver.match_dataset_pattern(name)}
    return raw | _by_method(written) | written


def explicit(
    entries: Entries, names: Iterable[str], credentials: dict[str, Any] | None = None
) -> Entries:
    """An entry for each name that has one, and no patterns.

    Kedro would take a brace in the workspace's own path for one of a pattern's fields.
    """
    resolver = _resolver(entries, credentials)
    return resolver.config | {
        name: resolver.resolve_pattern(name)
        for name in names
        if resolver.match_dataset_pattern(name)
    }


def rooted(entries: Entries, workspace: Path) -> Entries:
    """With paths from the workspace, as a session would make them."""
    local = {name for name, entry in entries.items() if "://" not in entry.get("filepath", "://")}
    return entries | {
        name: entries[name] | {"filepath": os.path.normpath(workspace / entries[name]["filepath"])}
        for name in local
    }


def location(dataset: AbstractDataset[Any, Any]) -> str:
    """Where this run puts it, as a user would type that."""
    if not isinstance(dataset, AbstractVersionedDataset):
        return type(dataset).__name__
    version, protocol = dataset.resolve_save_version(), getattr(dataset, "_protocol", "file")
    path = dataset._get_versioned_path(version) if version else dataset._filepath
    if protocol != "file":
        return f"{protocol}://{path}"
    whole = Path(os.path.normpath(path))
    return str(whole.relative_to(Path.cwd()) if whole.is_relative_to(Path.cwd()) else whole)


def _raw(experiment: Experiment, written: Mapping[str, Any]) -> Entries:
    name, source = experiment.name, experiment.source
    if source.origin == "own":
        root = written.get("workspace", {}).get("filepath", ".")
        paths = {k: p if "://" in p else str(Path(root, p)) for k, p in source.paths.items()}
        return {f"{name}.raw_{key}": _RAW | {"filepath": path} for key, path in paths.items()}
    shared = _RAW | written.get("raw_folder", {"filepath": "data/01_raw"})
    folder = published(source.published).name if source.published else name
    return {f"{name}.raw": shared | {"filepath": f"{shared['filepath']}/{folder}"}}


def _by_method(written: Entries) -> Entries:
    """A catalog of release 0.1 has one entry for all of an experiment's models."""
    return {
        name.removesuffix("models") + ending: entry
        | {"type": f"{_OURS}.{kind}", "filepath": f"{entry['filepath']}/{folder}"}
        for name, entry in written.items()
        if name.endswith(".models") and entry.get("type") == f"{_OURS}.ModelsDataset"
        for ending, kind, folder in [
            ("{method}_models", "MethodDataset", "{method}"),
            ("model", "ModelDataset", "chosen.model"),
        ]
    }


def _resolver(entries: Entries, credentials: dict[str, Any] | None = None) -> CatalogConfigResolver:
    return CatalogConfigResolver(entries, credentials, DEFAULT_RUNTIME_PATTERN)
