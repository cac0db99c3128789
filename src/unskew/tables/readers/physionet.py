"""The PhysioNet challenge of 2012: two days of intensive care, and who died in hospital."""

import io
import tarfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from unskew.io.published import Download, Published, quietly
from unskew.tables.data.panel import Panel
from unskew.tables.readers import events
from unskew.tables.readers.roles import TableRoles

_URL = "https://physionet.org/files/challenge-2012/1.0.0/"
_FILES = tuple(name for part in "abc" for name in (f"set-{part}.tar.gz", f"Outcomes-{part}.txt"))
_MOST_BYTES = 1 << 20
_ROLES = TableRoles(
    id="RecordID",
    time="Time",
    variable="Parameter",
    value="Value",
    label="In-hospital_death",  # the outcome files' other columns give it away, and are not read
    missing={"*": ["-1"]},
    categories=["ICUType"],
    subgroups=["Gender", "Age", "ICUType"],
    until=48,
    steps=48,
)


def _stays(archive: Path) -> Iterator[bytes]:
    """Each file's lines behind its id. Nothing is unpacked, so no path in it is written to."""
    with tarfile.open(archive) as packed:
        for member in packed:
            stay = Path(member.name)
            content = packed.extractfile(member) if member.isfile() else None
            if content and stay.suffix == ".txt" and stay.stem.isdecimal():
                yield f"\n{stay.stem},".encode().join([b"", *content.read(_MOST_BYTES).split()[1:]])


def lines_of(folder: Path) -> pd.DataFrame:
    try:
        text = b"".join(stay for part in "abc" for stay in _stays(folder / f"set-{part}.tar.gz"))
    except tarfile.TarError as error:
        raise ValueError(error) from error
    kinds = dict.fromkeys(("RecordID", "Time", "Parameter"), "category") | {"Value": "float"}
    lines = pd.read_csv(io.BytesIO(text), names=list(kinds), dtype=kinds, low_memory=False)
    return lines[lines["Parameter"].notna() & (lines["Parameter"] != "RecordID")]


def _parse(folder: Path) -> Panel:
    outcomes = {part: pd.read_csv(folder / f"Outcomes-{part}.txt") for part in "abc"}
    with quietly():
        panel, _ = events.read(lines_of(folder), _ROLES, pd.concat(outcomes.values()))
    tests = panel.rows["id"].isin(outcomes["c"]["RecordID"].astype(str))
    return replace(panel, rows=panel.rows.assign(tests=tests))


def _assemble(download: Download, folder: Path) -> None:
    for name in _FILES:
        download(_URL + name).replace(folder / name)


PHYSIONET = Published(
    name="physionet-2012",
    url=_URL,
    credit="Silva et al., Predicting In-Hospital Mortality of ICU Patients: The "
    "PhysioNet/Computing in Cardiology Challenge 2012. Goldberger et al., Circulation 2000.",
    terms="Open Data Commons Attribution License 1.0.",
    files=_FILES,
    counts={"rows": 12_000, "positives": 1707},
    parse=_parse,
    assemble=_assemble,
)
