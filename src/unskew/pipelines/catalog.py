"""Prepare a catalog's entries for a run: add the raw files, and resolve patterns and paths."""

import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias

from kedro.io import AbstractVersionedDataset, CatalogConfigResolver, DataCatalog
from kedro.io.catalog_config_resolver import DEFAULT_RUNTIME_PATTERN
from kedro.io.core import get_protocol_and_path

from unskew.experiments.experiment import Experiment
from unskew.kinds.readers import published

Entries: TypeAlias = dict[str, dict[str, Any]]
"""A catalog's configuration, by the name or pattern of each dataset."""

DATASETS_MODULE = "unskew.pipelines.datasets"
_RAW_ENTRY = {
    "type": f"{DATASETS_MODULE}.FolderDataset",
    "metadata": {"kedro-viz": {"layer": "raw"}},
}


def add_raw_entries(entries: Entries, experiments: Iterable[Experiment]) -> Entries:
    """Return the entries with one more for each raw file that no name or pattern covers."""
    resolver = _resolver({name: {} for name in entries})
    raw: Entries = {}
    for experiment in experiments:
        for name, entry in _raw_entries(experiment, entries).items():
            if not resolver.match_dataset_pattern(name):
                raw[name] = entry
    return raw | entries


def resolve_patterns(
    entries: Entries, names: Iterable[str], credentials: dict[str, Any] | None = None
) -> Entries:
    """Return the entries with the patterns replaced by an entry for each name that they match.

    Otherwise Kedro would take a brace in the workspace's own path for a field of a pattern.
    """
    resolver = _resolver(entries, credentials)
    resolved = {
        name: resolver.resolve_pattern(name)
        for name in names
        if resolver.match_dataset_pattern(name)
    }
    return resolver.config | resolved


def resolve_paths(entries: Entries, workspace: Path) -> Entries:
    """Return the entries with local paths taken from the workspace, as in a Kedro session."""
    resolved = dict(entries)
    for name, entry in entries.items():
        if "filepath" in entry and "://" not in entry["filepath"]:
            resolved[name] = entry | {"filepath": os.path.normpath(workspace / entry["filepath"])}
    return resolved


def save_location(catalog: DataCatalog, name: str) -> str:
    """Return where this run saves a dataset, as a user would type it, or else its type's name."""
    dataset = catalog[name]
    filepath = catalog.config_resolver.resolve_pattern(name).get("filepath")
    if not (filepath and isinstance(dataset, AbstractVersionedDataset)):
        return type(dataset).__name__

    protocol, bare_path = get_protocol_and_path(filepath)
    path = PurePosixPath(bare_path)
    if version := dataset.resolve_save_version():
        path = path / version / path.name
    if protocol != "file":
        return f"{protocol}://{path}"

    local_path = Path(os.path.normpath(path))
    if local_path.is_relative_to(Path.cwd()):
        local_path = local_path.relative_to(Path.cwd())
    return str(local_path)


def _raw_entries(experiment: Experiment, entries: Entries) -> Entries:
    source = experiment.source
    if source.origin == "own":
        # A stored catalog may have an entry `workspace`, from which these paths start.
        root = entries.get("workspace", {}).get("filepath", ".")
        files = {}
        for key, path in source.paths.items():
            if "://" not in path:
                path = str(Path(root, path))
            files[f"{experiment.name}.raw_{key}"] = _RAW_ENTRY | {"filepath": path}
        return files

    parent = _RAW_ENTRY | entries.get("raw_folder", {"filepath": "data/01_raw"})
    folder = experiment.name
    if source.published:
        folder = published(source.published).name
    return {f"{experiment.name}.raw": parent | {"filepath": f"{parent['filepath']}/{folder}"}}


def _resolver(entries: Entries, credentials: dict[str, Any] | None = None) -> CatalogConfigResolver:
    return CatalogConfigResolver(entries, credentials, DEFAULT_RUNTIME_PATTERN)
