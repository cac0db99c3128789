"""How a count matrix was read, for `unskew check --counts`."""

from dataclasses import asdict
from typing import Any

import numpy as np

from unskew.data.count_scale import Scale
from unskew.data.counts import KINDS, Counts


def account(counts: Counts) -> dict[str, Any]:
    """No cell or gene is ever dropped, so the empty ones are counted too."""
    origin = asdict(counts.origin)
    return {
        "task": counts.task,
        "file": origin["file"],
        "format": origin["format"],
        "layer": origin["layer"],
        "cells_in": origin["cells"],
        "orientation_known": origin["because"],
        "cells": len(counts),
        "genes": len(counts.genes),
        "values": counts.kind,
        "non_zero": int(counts.values.nnz),
        "median_total": float(np.median(counts.depths)),
        "median_genes_detected": float(np.median(counts.detected)),
        "empty_cells": int(np.sum(counts.detected == 0)),
        "empty_genes": int(np.sum(counts.cells_per_gene == 0)),
        "repeated_gene_names": int(counts.genes.duplicated().sum()),
        "cell_types": None if counts.types is None else len(counts.types.categories),
        "scale": Scale.of(counts).sentence,
    }


def account_lines(facts: dict[str, Any]) -> list[str]:
    layer = f", layer {facts['layer']}" if facts["layer"] else ""
    filled = facts["non_zero"] / (facts["cells"] * facts["genes"])
    lines = [
        f"{facts['file']}: {facts['format']}{layer}.",
        f"{facts['cells']:,} cells in {facts['cells_in']} ({facts['orientation_known']}), "
        f"and {facts['genes']:,} genes.",
        f"The values are {KINDS[facts['values']]}. {facts['non_zero']:,} are above zero "
        f"({filled:.1%}).",
        f"The median cell has {facts['median_genes_detected']:,.0f} genes and a total of "
        f"{facts['median_total']:,.0f}.",
        f"Empty: {facts['empty_cells']:,} cells and {facts['empty_genes']:,} genes. "
        "None is dropped.",
        f"Results are on this scale: {facts['scale']}.",
    ]
    if repeated := facts["repeated_gene_names"]:
        lines.append(f"{repeated:,} gene names repeat. Those are matched in their order.")
    return lines
