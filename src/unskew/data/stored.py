"""Data sets and splits on disk: a Parquet file for each part, and `parts.json`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from unskew.data.interactions import Interactions, Observations
from unskew.data.splits import Split, Training
from unskew.data.threshold import Threshold
from unskew.errors import DataError

VERSION = 1


def write_observations(folder: Path, data: Observations) -> None:
    _write(folder, data.parts())


def read_observations(folder: Path) -> Observations:
    parts, _ = _read(folder)
    return Observations(parts["log"], parts.get("random"))


def write_split(folder: Path, split: Split) -> None:
    _write(folder, split.parts(), held_out_from=split.training.validated_on)


def read_split(folder: Path) -> Split:
    parts, facts = _read(folder)
    training = Training(
        parts["log"], parts.get("random_train"), parts["validation"], facts["held_out_from"]
    )
    return Split(training, parts["test"])


def _write(folder: Path, parts: Mapping[str, Interactions], **facts: str) -> None:
    folder.mkdir(parents=True)
    for name, rows in parts.items():
        rows.to_frame().to_parquet(folder / f"{name}.parquet", index=False)
    positive = parts["log"].positive
    index = {
        "version": VERSION,
        "positive": positive and str(positive),
        "rows": {name: len(rows) for name, rows in parts.items()},
    }
    (folder / "parts.json").write_text(json.dumps(index | facts, indent=1) + "\n")


def _read(folder: Path) -> tuple[dict[str, Interactions], dict[str, Any]]:
    try:
        index = json.loads((folder / "parts.json").read_bytes())
        if index["version"] != VERSION:
            raise DataError(
                f"{folder} has data format {index['version']}, and this unskew reads up to "
                f"{VERSION}. Upgrade unskew."
            )
        positive = Threshold.parse(index["positive"]) if index["positive"] else None
        frames = {name: pd.read_parquet(folder / f"{name}.parquet") for name in index["rows"]}
        return {name: Interactions.from_frame(f, positive) for name, f in frames.items()}, index
    except (OSError, ValueError, KeyError) as error:
        raise DataError(
            f"{folder} is missing or damaged. Run the experiment's earlier stages again."
        ) from error
