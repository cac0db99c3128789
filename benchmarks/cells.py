"""Memory when a large sparse count matrix is read, fitted and imputed."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from scipy import sparse

import unskew
from benchmarks.measure import Row, alone

_CELLS, _GENES, _FILLED, _TYPES = 100_000, 20_000, 0.05, 10


def hundred_thousand_cells(device: torch.device) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        source, out = Path(scratch, "counts.h5ad"), Path(scratch, "imputed.h5ad")
        filled, _ = alone(_write, source)
        (genes, stated, took), peak = alone(_impute, source, out, device)
        written = out.stat().st_size / 1e9
    yield (
        f"Read {_CELLS:,} cells × {_GENES:,} genes, {filled:.1%} filled; impute {genes:,} genes",
        f"{peak:.1f} GB, {peak / (4e-9 * _CELLS * _GENES):.2f}× the dense matrix",
        f"`auto`; {took:.0f} CPU seconds; {written:.1f} GB written, {stated:.1f} stated first",
    )


def _write(path: Path) -> float:
    """Cells of several types, each a draw of molecules from its type's long-tailed profile."""
    import anndata

    rng, blocks, size = np.random.default_rng(0), [], _CELLS // _TYPES
    common = rng.lognormal(0, 1.5, _GENES)
    for _ in range(_TYPES):
        profile = common * rng.lognormal(0, 0.7, _GENES)
        profile /= profile.sum()
        depth = next(d for d in range(100, _GENES, 20) if 1 - np.exp(-d * profile).mean() > _FILLED)
        molecules = rng.multinomial(depth * size, profile)
        genes = np.repeat(np.arange(_GENES, dtype=np.int32), molecules)
        cells = rng.integers(size, size=len(genes), dtype=np.int32)
        entries = np.ones(len(genes), np.float32), (cells, genes)
        blocks.append(sparse.csr_matrix(entries, shape=(size, _GENES)))
    values = sparse.vstack(blocks, "csr")
    anndata.AnnData(values).write_h5ad(path)
    return values.nnz / (_CELLS * _GENES)


def _impute(source: Path, out: Path, device: torch.device) -> tuple[int, float, float]:
    facts = unskew.impute(source, counts=True, out=out, device=device.type).facts
    return len(facts["modelled_genes"]), facts["bytes"] / 1e9, time.process_time()
