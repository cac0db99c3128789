"""Simulated cells to learn on."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse


def cells() -> dict[str, Any]:
    """Shallow counts of four types of cell, sequenced in two batches."""
    from anndata import AnnData

    rng, number, genes = np.random.default_rng(0), 600, 300
    kind, batch = rng.integers(4, size=number), rng.integers(2, size=number)
    logs = rng.normal(-0.7, 1, genes) + rng.normal(0, 0.5, (4, genes))[kind]
    logs += rng.normal(0, 0.4, (2, genes))[batch] + rng.normal(0, 0.4, (number, 1))
    counts = sparse.csr_matrix(rng.poisson(np.exp(logs)).astype(np.float32))
    obs = pd.DataFrame(
        {"cell_type": np.array(list("ABCD"))[kind], "batch": np.array(["one", "two"])[batch]},
        index=[f"cell{n}" for n in range(number)],
        dtype="category",
    )
    return {"cells": AnnData(counts, obs, pd.DataFrame(index=[f"gene{n}" for n in range(genes)]))}
