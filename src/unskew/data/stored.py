"""Data sets and splits on disk: a Parquet file for each part, and `parts.json`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from unskew.data.features import Features
from unskew.data.interactions import Interactions
from unskew.data.observations import Context, Kind, Observations
from unskew.data.splits import Split, Training
from unskew.data.threshold import Threshold
from unskew.errors import DataError

VERSION = 1


def write_observations(folder: Path, data: Observations) -> None:
    _write(folder, data.parts(), data.context)


def read_observations(folder: Path) -> Observations:
    parts, context, _ = _read(folder)
    return Observations(parts["log"], parts.get("random"), context)


def write_split(folder: Path, split: Split) -> None:
    sources = {"validated_on": split.training.validated_on, "tested_on": split.tested_on}
    _write(folder, split.parts(), split.training.context, **sources)


def read_split(folder: Path) -> Split:
    parts, context, index = _read(folder)
    training = Training(
        parts["log"], parts.get("random_train"), parts["validation"], index["validated_on"], context
    )
    return Split(training, parts["test"], index["tested_on"], parts.get("logged_test"))


def _write(folder: Path, parts: Mapping[str, Interactions], context: Context, **facts: str) -> None:
    folder.mkdir(parents=True)
    tables = {**parts, **context.tables()}
    for name, table in tables.items():
        table.to_frame().to_parquet(folder / f"{name}.parquet", index=False)
    index = {
        "version": VERSION,
        "kind": context.kind,
        "rows": {name: len(table) for name, table in tables.items()},
        "positive": {name: str(rows.positive) for name, rows in parts.items() if rows.positive},
    }
    (folder / "parts.json").write_text(json.dumps(index | facts, indent=1) + "\n")


def _read(folder: Path) -> tuple[dict[str, Interactions], Context, dict[str, Any]]:
    try:
        index = json.loads((folder / "parts.json").read_bytes())
        if index["version"] != VERSION:
            raise DataError(
                f"{folder} has data format {index['version']}, and this unskew reads up to "
                f"{VERSION}. Upgrade unskew."
            )
        rules = {name: Threshold.parse(rule) for name, rule in index["positive"].items()}
        frames = {name: pd.read_parquet(folder / f"{name}.parquet") for name in index["rows"]}
        users, items = (
            Features.from_frame(frames.pop(name)) if name in frames else None
            for name in ("user_features", "item_features")
        )
        parts = {name: Interactions.from_frame(f, rules.get(name)) for name, f in frames.items()}
        return parts, Context(Kind(index["kind"]), users, items, parts.get("unclicked")), index
    except (OSError, ValueError, KeyError) as error:
        raise DataError(
            f"{folder} is missing or damaged. Run the experiment's earlier stages again."
        ) from error
