"""Describe how a count matrix was read, for `unskew check --counts`."""

from typing import Any

import numpy as np

from unskew.core.reader import Account
from unskew.counts.data.matrix import KINDS, Counts
from unskew.counts.data.scale import CountScale


def account(counts: Counts) -> Account:
    summary = _summary(counts)
    return Account(summary, _lines(summary))


def _summary(counts: Counts) -> dict[str, Any]:
    """Count the matrix's contents. No cell or gene is ever dropped, so empty ones count too."""
    origin = counts.origin
    n_types = None
    if counts.types is not None:
        n_types = len(counts.types.categories)
    return {
        "task": counts.task,
        "file": origin.file,
        "format": origin.format,
        "layer": origin.layer,
        "cells_in": origin.cells,
        "orientation_known": origin.because,
        "cells": len(counts),
        "genes": len(counts.genes),
        "values": counts.kind,
        "non_zero": int(counts.values.nnz),
        "median_total": float(np.median(counts.depths)),
        "median_genes_detected": float(np.median(counts.detected)),
        "empty_cells": int(np.sum(counts.detected == 0)),
        "empty_genes": int(np.sum(counts.cells_per_gene == 0)),
        "repeated_gene_names": int(counts.genes.duplicated().sum()),
        "cell_types": n_types,
        "scale": CountScale.of(counts).sentence,
    }


def _lines(summary: dict[str, Any]) -> list[str]:
    layer = f", layer {summary['layer']}" if summary["layer"] else ""
    density = summary["non_zero"] / (summary["cells"] * summary["genes"])
    lines = [
        f"{summary['file']}: {summary['format']}{layer}.",
        f"{summary['cells']:,} cells in {summary['cells_in']} ({summary['orientation_known']}), "
        f"and {summary['genes']:,} genes.",
        f"The values are {KINDS[summary['values']]}. {summary['non_zero']:,} are above zero "
        f"({density:.1%}).",
        f"The median cell has {summary['median_genes_detected']:,.0f} genes and a total of "
        f"{summary['median_total']:,.0f}.",
        f"Empty: {summary['empty_cells']:,} cells and {summary['empty_genes']:,} genes. "
        "None is dropped.",
        f"Results are on this scale: {summary['scale']}.",
    ]
    if repeated := summary["repeated_gene_names"]:
        lines.append(f"{repeated:,} gene names repeat. Those are matched in their order.")
    return lines
