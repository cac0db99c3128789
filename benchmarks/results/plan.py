"""The runs behind the pages. Long ones come first, so that the last cores finish together."""

from benchmarks.results import debiasing

EXPERIMENTS = (
    "ml100k",
    *debiasing.EXPERIMENTS,
    "nhanes",
    "cells",
    "ml1m",
    "physionet",
    "made",
    "cells-held-out",
    "cells-thinning",
    "dropout-boston",
    "dropout-diabetes",
    "dropout-california",
    "demo-sparsity",
    "cells-recipe",
)
PEERS = (
    "peers-1m",
    "peers-100k",
    "peers-coat",
    "peers-coat-stars",
    "peers-kuairec",
    "peers-physionet",
)
VALIDITY = "validity", "audit", "coverage", "sites"
SPEED = (
    "debiasing",
    "all-methods",
    "bayes-top-n",
    "auto-lone-ids",
    "budget",
    "lone-ids",
    "top-n",
    "orchestration",
    "cells-memory",
)
"""The timings on the page of peers, and that of single cells."""
ESTIMATES = (
    "value-coverage",
    "value-obp",
    "open-bandit-sample",
    "position",
    "plan-power",
    "explore-coverage",
    "two-towers",
    "biased-schools",
    "biased-web-panel",
    "imputation-coverage",
    "imputation-mice-coverage",
    "population-designs",
    "population-schools",
    "population-real",
    "population-survey",
    "replay-shop",
    "replay-clicks",
    "cells-denoising",
    "cells-clusters",
)
TIMED = (
    *SPEED,
    "kuairand-curve",
    "lists-beauty",
    "lists-gowalla",
    "lists-movielens",
    "lists-baskets",
    "lists-new-items",
    "lists-curve",
    "lists-million",
    "impressions-scale",
    "imputation-mice",
    "imputation-memory",
    "population-scale",
    "large",
    "large-res-dr",
    "cluster",
    "sweep",
    "als",
    "autorec-1m",
    "autorec-10m",
    "serving",
    "reading",
)
"""Each of these runs alone."""
NAMES = (*PEERS, *EXPERIMENTS, *VALIDITY, *ESTIMATES, *TIMED)

CONTRASTS = (*debiasing.CONTRASTS, ("autoimpute-sn", "autoimpute-scaled"))
"""Paired wherever both ran, as is each `-sn` method with its twin."""

TRENDS = debiasing.TRENDS | {
    "cells-held-out": (
        "Share of non-zeros hidden",
        ["autoimpute", "autoimpute-sn", "gene-mean", "low-rank"],
    ),
}
"""The sweeps that are drawn, each with its axis and its lines."""

FIGURE_ONE = {
    "ml100k": ("Ratings", "autorec-item"),
    "nhanes-diabetes": ("Health records", "zero"),
    "cells-zeisel": ("Single cells", "autoimpute"),
}
