"""The runs behind the page. Long ones come first, so that the last cores finish together."""

EXPERIMENTS = (
    "ml100k",
    "coat-extra",
    "coat-all",
    "confounding",
    "nhanes",
    "cells",
    "ml1m",
    "ablation",
    "physionet",
    "made",
    "cells-held-out",
    "cells-thinning",
    "dropout-boston",
    "dropout-diabetes",
    "dropout-california",
    "kuairec-clicks",
    "demo-sparsity",
    "cells-recipe",
    "confounding-by-item",
    "random-share",
)

PEERS = "peers-1m", "peers-100k", "peers-coat", "peers-kuairec", "peers-physionet"
VALIDITY = "validity", "audit", "coverage"
"""Like those against peers, these read no wall clock, and so may run beside others."""

SPEED = (
    "autorec-1m",
    "autorec-10m",
    "debiasing",
    "scaling",
    "top-n",
    "reading",
    "serving",
    "cells-memory",
    "bayes-top-n",
    "lone-ids",
    "auto-lone-ids",
    "kuairec",
    "budget",
    "bayes-scaling",
    "all-methods",
    "orchestration",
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
    ("autoimpute-sn", "autoimpute-scaled"),
)
"""Paired wherever both ran, as is each `-sn` method with its twin."""

FIGURE_ONE = {
    "ml100k": ("Ratings", "autorec-item"),
    "nhanes-diabetes": ("Health records", "zero"),
    "cells-zeisel": ("Single cells", "autoimpute"),
}
