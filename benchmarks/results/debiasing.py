"""The runs behind docs/results/debiasing.md, and the claims of Li et al. (NeurIPS 2023)."""

from collections.abc import Iterator

from benchmarks.results.claims import Claim, Effect, gains
from benchmarks.results.records import Record, Runs, is_stale

EXPERIMENTS = (
    "coat-extra",
    "coat-all",
    "confounding",
    "ablation",
    "kuairec-clicks",
    "confounding-by-item",
    "random-share",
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
TRENDS = {
    "confounding": (
        "Strength of confounding",
        ["pooled", "ips", "res-ips", "ips-naive-bayes", "res-ips-plus", "auto"],
    ),
}
_PUBLISHED_RES_IPS = {"auc": 0.777, "ndcg_5": 0.575, "recall_5": 0.601}


def claims(runs: Runs) -> Iterator[Claim]:
    coat, own_kind = runs.recorded("coat-all"), [("res-ips", "ips"), ("res-dr", "dr")]
    rivals = [(res, rival) for res in ("res-ips", "res-dr") for rival in ("autodebias", "pooled")]
    confounded = runs.recorded(
        *(p for p, strength in runs.points("confounding").items() if strength)
    )
    without = gains(runs.recorded("ablation"), [("res-dr", "no-consistency")])
    on_coat = "debiasing.md#coat"
    yield Claim(
        "Under hidden confounding, the residuals lower the error of IPS and DR",
        "debiasing.md#simulator",
        gains(confounded, own_kind),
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
            yield Effect.of(gaps, published, is_stale(record, "res-ips"))
