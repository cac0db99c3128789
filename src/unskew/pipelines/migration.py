"""Migrate a catalog that release 0.1 wrote to today's dataset types.

It is migrated each time that it is read. The file stays as it is, since it holds the user's
comments and DVC watches it.
"""

from typing import Any

from unskew.pipelines.catalog import DATASETS_MODULE, Entries


def migrate_catalog(entries: Entries) -> Entries:
    """Return the entries with those of retired types replaced. A current catalog is unchanged."""
    migrated: Entries = {}
    for name, entry in entries.items():
        if _has_type(entry, "WholeFileDataset"):
            migrated[name] = _unwrap(entry)
        elif _has_type(entry, "ModelsDataset"):
            # An entry that the user has added under a new name wins.
            migrated = _split_models(name, entry) | migrated
        else:
            migrated[name] = entry
    return migrated


def _has_type(entry: Any, class_name: str) -> bool:
    return isinstance(entry, dict) and entry.get("type") == f"{DATASETS_MODULE}.{class_name}"


def _unwrap(entry: dict[str, Any]) -> dict[str, Any]:
    """Replace a `WholeFileDataset` by the Kedro dataset that it wraps."""
    outer = {key: value for key, value in entry.items() if key not in ("type", "dataset")}
    return entry["dataset"] | outer


def _split_models(name: str, entry: dict[str, Any]) -> Entries:
    """Replace a `ModelsDataset` by a pattern for the methods, and an entry for the refit."""
    experiment = name.removesuffix(".models")
    folder = entry["filepath"]
    methods = {"type": f"{DATASETS_MODULE}.MethodDataset", "filepath": f"{folder}/{{method}}"}
    refit = {"type": f"{DATASETS_MODULE}.ModelDataset", "filepath": f"{folder}/chosen.model"}
    return {
        f"{experiment}.{{method}}_models": entry | methods,
        f"{experiment}.model": entry | refit,
    }
