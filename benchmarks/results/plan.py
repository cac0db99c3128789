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
PEERS = "peers-1m", "peers-100k", "peers-coat", "peers-kuairec", "peers-physionet"
VALIDITY = "validity", "audit", "coverage"
SPEED = (
    "debiasing",
    "all-methods",
    "bayes-scaling",
    "bayes-top-n",
    "auto-lone-ids",
    "budget",
    "scaling",
    "lone-ids",
    "top-n",
    "orchestration",
    "cells-memory",
)
"""Each of these runs alone."""
NAMES = (*PEERS, *EXPERIMENTS, *VALIDITY, *SPEED)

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
