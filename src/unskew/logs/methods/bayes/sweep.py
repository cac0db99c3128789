"""One shard's part in half a sweep: draw each of its users', or each of its items', whole vector.

It is written once, for NumPy's arrays with the `compiled` loops and for tensors with the `portable`
ones. Latent values are drawn afresh each time, so nothing about a row is kept from one half to the
next, and a shard can be worked on anywhere, or lost and read again.
"""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch

from unskew.kernels.arrays import Array, to_device, to_numpy
from unskew.kernels.batches import Batches
from unskew.logs.methods.bayes import compiled, portable
from unskew.logs.methods.bayes.covariates import Described
from unskew.logs.methods.bayes.exposure_sets import MEMBER


class Block(NamedTuple):
    """A shard, ready for the loops. A row's design is its other's, as its source scales it."""

    first_id: int
    first_row: int
    rows: Any
    columns: dict[str, Array]
    known: Array

    @classmethod
    def of(
        cls,
        others: int,
        logged_cells: int,
        device: torch.device | None,
        described: Described,
        before: np.ndarray,
    ) -> "Block":
        """`before` has the number of rows before each id's."""
        (first, starts, designs, columns), known = described
        if (random := columns["cell"] >= logged_cells).any():
            designs = designs + np.int32(others) * random
        rows = Batches(starts, designs, device) if device else compiled.Grouping(starts, designs)
        columns = {name: to_device(own, device) for name, own in columns.items() if name != MEMBER}
        return cls(first, int(before[0]), rows, columns, to_device(known, device))


class Given(NamedTuple):
    """What all shards of a side read."""

    table: Array
    """The designs."""
    trusts: Array
    """For each design, the precision of its rows, but for their own id's steadiness."""
    grades: Array | None
    """`Ordinal.grades` for each cell, or None for Gaussian labels."""
    cells: int
    free: Array
    """The columns to draw."""
    out_of: Array
    into: Array
    """The same as matrices of 0 and 1, since a product is much faster than NumPy's indexing."""
    loading: Array
    """Takes an id's covariates to their prior mean."""
    precisions: Array
    """The prior's, and that of any further term."""
    shape: float
    """Of the prior of steadiness."""
    counters: list[int]
    """Where the random numbers start: for latent values, for examination, and for vectors."""
    reports: bool
    """Whether to give the means and the sums over rows too."""


class Drawn(NamedTuple):
    vectors: Array
    means: Array | None
    """What the vectors were drawn around."""
    steadiness: np.ndarray
    sums: dict[str, np.ndarray]


def draw(
    given: Given,
    block: Block,
    old: Array,
    steadiness: Array,
    gammas: Array | None,
    shares: Array,
    pulls: Array | None,
) -> Drawn:
    """The latent values, then each id's steadiness unless `gammas` is None, and then its vector."""
    loops, rows, free = _loops_for(old), block.rows, given.free
    appeal = loops.appeal(rows, old, given.table)
    weights = loops.scaled(rows, loops.taken(given.trusts, rows.others), steadiness)
    counters = [counter + block.first_row for counter in given.counters]
    residuals, weights = latent(block.columns, given.grades, appeal, weights, counters)
    if gammas is not None:
        misfits = loops.misfits(rows, weights, residuals) / steadiness
        before, steadiness = steadiness, gammas / (given.shape + misfits / 2)
        loops.scaled(rows, weights, steadiness / before)

    apart = old @ given.out_of
    apart -= block.known @ given.loading
    towards = apart @ -given.precisions[0]
    if pulls is not None:
        towards[:, : pulls.shape[1]] += pulls
    noise = loops.normals(given.counters[2] + block.first_id * len(free), towards)
    system = given.table, free, weights, residuals, given.precisions, shares
    step, spread = loops.steps(rows, *system, towards, noise)
    means = step @ given.into + old if given.reports else None
    step += spread
    vectors = step @ given.into
    vectors += old

    apart += step
    sums = {"moments": block.known.T @ apart, "squares": apart.T @ apart}
    if given.reports:
        sums |= _over_rows(given, block, weights, appeal + residuals, vectors)
    sums = {name: to_numpy(total).astype(np.float64) for name, total in sums.items()}
    return Drawn(vectors, means, to_numpy(steadiness), sums)


def latent(
    columns: dict[str, Array],
    grades: Array | None,
    appeal: Array,
    weights: Array,
    counters: list[int],
) -> tuple[Array, Array]:
    """Each row's latent value less its appeal, and its weight.

    A row with no click was either looked at and disliked, or missed. If missed, it weighs nothing.
    """
    if grades is None:
        return columns["label"] - appeal, weights
    loops = _loops_for(appeal)
    lows, highs = (loops.taken(ends, columns["cell"]) for ends in grades[:2])
    lows -= appeal
    highs -= appeal
    residuals = loops.truncated(counters[0], lows, highs, weights)
    if (chance := columns.get("examination")) is not None:
        looked = chance * loops.below(highs)
        weights = weights * (loops.uniforms(counters[1], chance) * (1 - chance + looked) <= looked)
    return residuals, weights


def _over_rows(
    given: Given, block: Block, weights: Array, latents: Array, vectors: Array
) -> dict[str, Array]:
    loops, cells = _loops_for(vectors), block.columns["cell"]
    appeal = loops.appeal(block.rows, vectors, given.table)
    if given.grades is None:
        places = latents - appeal
    else:
        places = (latents - loops.taken(given.grades[2], cells)) / loops.taken(
            given.grades[3], cells
        )
    sums = {"cells": loops.moments(cells, given.cells, weights, places, appeal)}
    if (favour := block.columns.get("favour")) is not None:
        sums["favoured"] = loops.moments(cells * 0, 1, weights, favour, latents - appeal)
    return sums


def _loops_for(array: Array) -> ModuleType:
    return portable if isinstance(array, torch.Tensor) else compiled
