"""The runs behind docs/results/debiasing.md, and the claims of Li et al. (NeurIPS 2023)."""

from collections.abc import Iterator

from benchmarks.results.claims import Claim, Effect, gains
from benchmarks.results.records import Record, Runs

MAP = {"None": "map-none", "Mild": "map-mild", "Strong": "map-strong"}
EXPERIMENTS = (
    "coat-all",
    "coat-extra",
    "coat-b",
    "confounding-2",
    "demo",
    *MAP.values(),
    "ablation",
    "kuairec-clicks",
)
ON_COAT = (
    ("res-ips", "ips"),
    ("res-dr", "dr"),
    ("res-dr", "dr-jl"),
    ("res-ips", "pooled"),
    ("res-dr", "pooled"),
    ("res-ips", "autodebias"),
    ("res-dr", "autodebias"),
)
CONTRASTS = (
    *ON_COAT,
    ("res-dr", "no-dr"),
    ("res-dr", "no-imputation"),
    ("res-dr", "no-joint"),
    ("res-dr", "no-uniform"),
    ("res-dr", "no-consistency"),
    ("res-ips-plus", "ips"),
    ("res-ips-plus", "ips-naive-bayes"),
)
IN_MAP = "ips", "escm2-ips", "res-ips", "res-ips-plus", "auto"
CONTRASTS += tuple((method, "pooled") for method in IN_MAP if (method, "pooled") not in ON_COAT)
TRENDS: dict[str, tuple[str, list[str]]] = {}
_PUBLISHED_RES_IPS = {"auc": 0.777, "ndcg_5": 0.575, "recall_5": 0.601}


def claims(runs: Runs) -> Iterator[Claim]:
    coat, own_kind = runs.recorded("coat-all"), [("res-ips", "ips"), ("res-dr", "dr")]
    rivals = [(res, rival) for res in ("res-ips", "res-dr") for rival in ("autodebias", "pooled")]
    without = gains(runs.recorded("ablation"), [("res-dr", "no-consistency")])
    on_coat = "debiasing.md#coat"
    yield Claim(
        "Under hidden confounding, the residuals lower the error of uncalibrated IPS and DR",
        "debiasing.md#simulator",
        gains(runs.recorded("confounding-2"), own_kind),
    )
    yield Claim("Res-IPS beats IPS on Coat", on_coat, gains(coat, own_kind[:1]))
    yield Claim("Res-DR beats DR with a constant imputer there", on_coat, gains(coat, own_kind[1:]))
    yield Claim("It beats DR with a learned one", on_coat, gains(coat, [("res-dr", "dr-jl")]))
    yield Claim("Both beat other uses of the random sample there", on_coat, gains(coat, rivals))
    yield Claim(
        "Res-IPS does not fall short of .777 / .575 / .601 there",
        on_coat,
        list(_shortfalls(coat)),
        denies=True,
    )
    yield Claim("The consistency term helps", "debiasing.md#ablation", without)
    yield Claim("The gains hold on Yahoo! R3 and KuaiRec", "runs.md#never-run")


def _shortfalls(coat: list[Record]) -> Iterator[Effect]:
    for record in coat:
        for metric, published in _PUBLISHED_RES_IPS.items():
            value, low, high = record["metrics"]["res-ips"][metric]
            gaps = (published - ours for ours in (value, high, low))
            yield Effect.of(gaps, published)
