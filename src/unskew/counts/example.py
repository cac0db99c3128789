"""Simulated cells to learn on."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse


def cells() -> dict[str, Any]:
    """Simulate shallow counts of four types of cell, sequenced in two batches."""
    from anndata import AnnData

    rng = np.random.default_rng(0)
    n_cells = 600
    n_genes = 300
    cell_type = rng.integers(4, size=n_cells)
    batch = rng.integers(2, size=n_cells)

    gene_means = rng.normal(-0.7, 1, n_genes)
    type_effects = rng.normal(0, 0.5, (4, n_genes))
    batch_effects = rng.normal(0, 0.4, (2, n_genes))
    log_depths = rng.normal(0, 0.4, (n_cells, 1))
    log_rates = gene_means + type_effects[cell_type]
    log_rates += batch_effects[batch] + log_depths
    counts = sparse.csr_matrix(rng.poisson(np.exp(log_rates)).astype(np.float32))

    obs = pd.DataFrame(
        {"cell_type": np.array(list("ABCD"))[cell_type], "batch": np.array(["one", "two"])[batch]},
        index=[f"cell{n}" for n in range(n_cells)],
        dtype="category",
    )
    var = pd.DataFrame(index=[f"gene{n}" for n in range(n_genes)])
    return {"cells": AnnData(counts, obs, var)}
