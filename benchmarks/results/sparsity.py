"""The claims of Sparsity Normalization (Yi et al., ICLR 2020), each with its comparisons."""

import re
from collections.abc import Iterator

from benchmarks.results.claims import Claim, Effect, gains, twins
from benchmarks.results.records import Record, Runs

_AUDITED = "ml100k", "nhanes", "cells"


def claims(runs: Runs) -> Iterator[Claim]:
    audited = runs.recorded(*_AUDITED)
    tables = (f"dropout-{name}" for name in ("boston", "diabetes", "california"))
    yield Claim(
        "With zeros for gaps, predictions follow the count (Figure 1)",
        "#drift",
        list(_drifts(audited)),
        sized=False,
    )
    yield Claim("SN removes more than half of that drift", "#drift", list(_cures(audited)))
    yield Claim(
        "SN lowers the rating networks' error (Table 1)",
        "ratings.md",
        gains(runs.recorded("ml100k", "ml1m")),
    )
    yield Claim(
        "The best SN networks lead other single models (Table 2)",
        "peers.md",
        list(_against_peers(runs)),
    )
    yield Claim(
        "SN raises AUROC on health records (Table 3)",
        "tables.md#health-records",
        gains(runs.recorded("nhanes")),
    )
    yield Claim(
        "SN does not raise the LSTM's AUROC on PhysioNet",
        "tables.md#physionet",
        gains(runs.recorded("physionet")),
        denies=True,
    )
    yield Claim("SN lowers AutoImpute's error", "single-cells.md", gains(runs.recorded("cells")))
    yield Claim(
        "It helps when half or more is hidden",
        "single-cells.md",
        gains(_upper_half(runs, "cells-held-out")),
    )
    yield Claim(
        "SN-dropout beats dropout at high rates",
        "tables.md#dropout",
        gains(_upper_half(runs, *tables)),
    )
    yield Claim("SN lowers MADE's NLL", "tables.md#made", gains(runs.recorded("made")))
    yield Claim("The gains hold on MovieLens 10M", "runs.md#never-run")


def flagged(runs: Runs) -> list[bool]:
    """For each network that the audit flags, whether it flags it with SN too."""
    outcomes = ((a["outcome"], b["outcome"]) for a, b in _audits(runs.recorded(*_AUDITED)))
    return [cured == plain for plain, cured in outcomes if plain == "sparsity bias"]


def _upper_half(runs: Runs, *sweeps: str) -> list[Record]:
    return runs.recorded(
        *(p for name in sweeps for p, share in runs.points(name).items() if share >= 0.5)
    )


def _audits(records: list[Record]) -> Iterator[tuple[Record, Record]]:
    """Each network's audit without SN, and with it."""
    for record in records:
        for cured, plain in twins(record["audits"]):
            yield record["audits"][plain], record["audits"][cured]


def _drifts(records: list[Record]) -> Iterator[Effect]:
    """The audit has applied the rule already, with its threshold as the size that matters."""
    intervals = {"sparsity bias": (1, 1), "no sparsity bias": (0, 0), "cannot tell": (0, 1)}
    for plain, _ in _audits(records):
        yield Effect(plain["outcome"] == "sparsity bias", *intervals[plain["outcome"]])


def _cures(records: list[Record]) -> Iterator[Effect]:
    """The share of a flagged drift that SN removes. Its ends pair the two drifts' worst ends."""
    for plain, cured in _audits(records):
        if plain["outcome"] == "sparsity bias":
            (before, least, most), (after, low, high) = _size(plain), _size(cured)
            yield Effect(1 - after / before, 1 - high / least, 1 - low / most, matters=0.5)


def _size(audit: Record) -> tuple[float, float, float]:
    value, low, high = audit["drift"]
    return abs(value), max(low, -high, 0), max(-low, high)


def _against_peers(runs: Runs) -> Iterator[Effect]:
    for record in runs.recorded("peers-100k", "peers-1m"):
        for work, result, detail in record["rows"]:
            if found := re.search(r"`(\S+-sn)` against (.+)", work):
                peer = found[2]
                gain = map(float, re.findall(r"[+-][\d.]+", result))
                theirs = float(re.findall(rf"{peer} ([\d.]+)", detail)[0])
                yield Effect.of(gain, theirs)
