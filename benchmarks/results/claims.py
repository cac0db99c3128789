"""Each paper's claims, judged from the records by fixed rules."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import mean
from typing import NamedTuple

from benchmarks.results.cells import gain, number, percent
from benchmarks.results.runs import Record, Runs

_PUBLISHED_RES_IPS = {"auc": 0.777, "ndcg_5": 0.575, "recall_5": 0.601}
_NOT_TESTED = "not tested"


class Claim(NamedTuple):
    claim: str
    status: str
    evidence: str
    section: str


def status(outcomes: Sequence[str]) -> str:
    """More than half of a claim's comparisons must agree."""
    if not outcomes:
        return _NOT_TESTED
    for outcome, word in ("gain", "replicates"), ("no gain", "does not replicate"):
        if 2 * outcomes.count(outcome) > len(outcomes):
            return word
    return "cannot tell"


def of_debiasing(runs: Runs) -> Iterator[Claim]:
    coat, own_kind = _records(runs, "coat-all"), [("res-ips", "ips"), ("res-dr", "dr")]
    rivals = [(res, rival) for res in ("res-ips", "res-dr") for rival in ("autodebias", "pooled")]
    strong = _records(runs, "confounding")[-1:]
    yield _gains("The residuals remove bias from hidden confounding", "Simulator", strong, own_kind)
    yield _gains("Res-IPS beats IPS on Coat", "Coat", coat, own_kind[:1])
    yield _gains("Res-DR beats DR with a constant imputer there", "Coat", coat, own_kind[1:])
    yield _gains("It beats DR with a learned one", "Coat", coat, [("res-dr", "dr-jl")])
    yield _gains("Both beat other uses of the random sample there", "Coat", coat, rivals)
    yield _published_figures(coat)
    ablation, without = _records(runs, "ablation"), [("res-dr", "no-consistency")]
    yield _gains("The consistency term helps", "Ablation", ablation, without)
    yield Claim("The gains hold on Yahoo! R3 and KuaiRec", _NOT_TESTED, "No data", "Not run")


def of_sparsity(runs: Runs) -> Iterator[Claim]:
    yield from _drift(_records(runs, "ml100k", "nhanes", "cells"))
    ratings = _records(runs, "ml100k", "ml1m")
    yield _gains("SN lowers the rating networks' error (Table 1)", "Ratings", ratings)
    yield _against_peers(runs)
    nhanes = _records(runs, "nhanes")
    yield _gains("SN raises AUROC on health records (Table 3)", "Health records", nhanes)
    yield _no_gain_on_physionet(_records(runs, "physionet"))
    yield _gains("SN lowers AutoImpute's error", "Single cells", _records(runs, "cells"))
    most_hidden = _records(runs, "cells-held-out", least=0.5)
    yield _gains("It helps when half or more is hidden", "Single cells", most_hidden)
    tables = (f"dropout-{name}" for name in ("boston", "diabetes", "california"))
    high_rates = _records(runs, *tables, least=0.5)
    yield _gains("SN-dropout beats dropout at high rates", "Dropout", high_rates)
    yield _gains("SN lowers MADE's NLL", "MADE", _records(runs, "made"))
    yield Claim("The gains hold on MovieLens 10M", _NOT_TESTED, "No data", "Not run")


def _records(runs: Runs, *names: str, least: float | None = None) -> list[Record]:
    """Of a sweep, only the values from `least` up."""
    return [
        runs.records[point]
        for name in names
        for point, value in runs.points(name).items()
        if point in runs.records and (least is None or value >= least)
    ]


def _twins(labels: Iterable[str]) -> list[tuple[str, str]]:
    return [(label, label.removesuffix("-sn")) for label in labels if label.endswith("-sn")]


def _gains(
    claim: str, section: str, records: list[Record], pairs: Sequence[tuple[str, str]] = ()
) -> Claim:
    """Without `pairs`, each `-sn` method is set against its twin."""
    found = [(r, a, b) for r in records for a, b in pairs or _twins(r["contrasts"])]
    if not found:
        return Claim(claim, _NOT_TESTED, "No run", section)
    outcomes = [record["contrasts"][a][b]["outcome"] for record, a, b in found]
    if len(found) == 1:
        return Claim(claim, status(outcomes), f"A gain of {gain(*found[0])}", section)
    # A clear gain can still be too small to matter.
    size = percent(mean(_relative_gain(*contrast) for contrast in found), "+")
    return Claim(claim, status(outcomes), f"{_tally(outcomes)}; on average {size}", section)


def _relative_gain(record: Record, method: str, baseline: str) -> float:
    level = record["metrics"][baseline][record["metric"]][0]
    return record["contrasts"][method][baseline]["gain"][0] / level


def _tally(outcomes: list[str]) -> str:
    gains, none = outcomes.count("gain"), outcomes.count("no gain")
    return f"A gain in {gains} of {len(outcomes)} pairs, ruled out in {none}"


def _published_figures(coat: list[Record]) -> Claim:
    ours = [(r["metrics"]["res-ips"][m], p) for r in coat for m, p in _PUBLISHED_RES_IPS.items()]
    outcomes = [
        "gain" if value >= published else "no gain" if high < published else "cannot tell"
        for (value, _, high), published in ours
    ]
    theirs = " / ".join(number(value) for value in _PUBLISHED_RES_IPS.values())
    evidence = (
        f"Of {len(outcomes)} figures, {outcomes.count('gain')} are reached and "
        f"{outcomes.count('no gain')} lie above our interval"
    )
    return Claim(f"Res-IPS reaches {theirs} there", status(outcomes), evidence, "Coat")


def _drift(records: list[Record]) -> Iterator[Claim]:
    pairs = [(r["audits"][a], r["audits"][b]) for r in records for a, b in _twins(r["audits"])]
    words = {"sparsity bias": "gain", "no sparsity bias": "no gain"}
    outcomes = [words.get(plain["outcome"], "cannot tell") for _, plain in pairs]
    yield Claim(
        "With zeros for gaps, predictions follow the count (Figure 1)",
        status(outcomes),
        f"The audit flags {outcomes.count('gain')} of {len(outcomes)} networks",
        "Drift",
    )
    halved = [
        "gain" if abs(cured["drift"][0]) <= abs(plain["drift"][0]) / 2 else "no gain"
        for cured, plain in pairs
        if plain["outcome"] == "sparsity bias"
    ]
    evidence = f"It at least halves the drift of {halved.count('gain')} of those"
    yield Claim("SN removes most of that drift", status(halved), evidence, "Drift")


def _against_peers(runs: Runs) -> Claim:
    benchmarks = (runs.records.get(name, {"rows": []}) for name in ("peers-100k", "peers-1m"))
    rows = [row for record in benchmarks for row in record["rows"] if "-sn` against" in row[0]]
    outcomes = [result.partition(":")[0] for _, result, _ in rows]
    claim = "The best SN networks lead other single models (Table 2)"
    return Claim(claim, status(outcomes), _tally(outcomes), "Against peers")


def _no_gain_on_physionet(records: list[Record]) -> Claim:
    claim = _gains("SN does not raise the LSTM's AUROC on PhysioNet", "PhysioNet", records)
    opposite = {"replicates": "does not replicate", "does not replicate": "replicates"}
    return claim._replace(status=opposite.get(claim.status, claim.status))
