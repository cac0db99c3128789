"""One shard's part in half a sweep: draw the whole vector of each of its users, or of its items.

The code is written once, for NumPy arrays with the `compiled` backend and for tensors with the
`portable` one. Latent values are drawn afresh each time, so nothing about a row is kept between
calls, and a shard can be processed anywhere, or lost and read again.
"""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch

from unskew.kernels.arrays import Array, to_device, to_device_of, to_numpy
from unskew.kernels.batches import PaddedBatches
from unskew.logs.methods.bayes import compiled, portable
from unskew.logs.methods.bayes.covariates import EncodedShard
from unskew.logs.methods.bayes.exposure_sets import MEMBERSHIP
from unskew.logs.methods.bayes.propensity_residuals import LOG_PROPENSITY_RESIDUAL

_OVERSHOOT = 0.75
"""Minus the correlation of a vector and its next draw. Their errors cancel in the mean."""
_POWERS_OF_X = 0, 1, 2, 0, 1
"""In each of a backend's `moments`."""


class Block(NamedTuple):
    """A shard in the form that a backend takes."""

    first_id: int
    first_row: int
    rows: Any
    """Each id's rows. A row's `others` entry is its index in `SweepInputs.designs`."""
    columns: dict[str, Array]
    covariates: Array

    @classmethod
    def of(
        cls,
        n_others: int,
        n_log_cells: int,
        device: torch.device | None,
        encoded: EncodedShard,
        row_offsets: np.ndarray,
    ) -> "Block":
        """`row_offsets` has, for each of the shard's ids, the number of all rows before its own."""
        shard = encoded.shard
        design_index = shard.others
        is_random = shard.columns["cell"] >= n_log_cells
        if is_random.any():  # the random sample's designs follow the log's
            design_index = design_index + np.int32(n_others) * is_random

        rows: PaddedBatches | compiled.GroupedRows
        if device:
            rows = PaddedBatches(shard.starts, design_index, device)
        else:
            rows = compiled.GroupedRows(shard.starts, design_index)
        columns = {
            name: to_device(column, device)
            for name, column in shard.columns.items()
            if name != MEMBERSHIP
        }
        return cls(
            first_id=shard.first,
            first_row=int(row_offsets[0]),
            rows=rows,
            columns=columns,
            covariates=to_device(encoded.covariates, device),
        )


class SweepInputs(NamedTuple):
    """What all shards of a side read in half a sweep."""

    designs: Array
    """The other side's vectors times each source's gains, of shape (sources · ids) × columns.

    This side's sampled columns come first."""
    row_precision: Array
    """For each design, the precision of its rows before this side's noise precision applies."""
    grade_table: Array | None
    """`Ordinal.grade_table` over all cells, or None for Gaussian labels."""
    n_cells: int
    arrange: Array
    """A 0-1 matrix that orders a vector as a design. A product is much faster than indexing."""
    scatter: Array
    """One that puts the sampled columns back."""
    coefficients: Array
    """Maps an id's covariates to the prior mean of its sampled columns."""
    precisions: Array
    """The prior's precision matrix, stacked on that of any exposure term."""
    noise_shape: float
    """The shape of the prior of the ids' noise precisions."""
    counters: list[int]
    """The starts of three random streams: for latent values, for examination, and for vectors."""
    with_statistics: bool
    """Whether to return the conditional means and the sums over rows too."""


class BlockDraw(NamedTuple):
    """The result of half a sweep for one block."""

    vectors: Array
    means: Array | None
    """The means of the conditionals from which the vectors were drawn."""
    noise_precision: np.ndarray
    sums: dict[str, np.ndarray]
    """Sufficient statistics for the priors and the likelihoods, to be added up over blocks."""


def draw_block(
    inputs: SweepInputs,
    block: Block,
    old_vectors: Array,
    noise_precision: Array,
    standard_gammas: Array | None,
    exposure_multiples: Array,
    exposure_gradients: Array | None,
) -> BlockDraw:
    """Draw the latent values, the noise precisions if `standard_gammas` are given, and the vectors.

    The arguments after `block` have a row for each of its ids.
    """
    backend = _backend_for(old_vectors)
    rows = block.rows
    arranged = old_vectors @ inputs.arrange
    latent_scores = backend.latent_scores(rows, arranged, inputs.designs)
    weights = backend.row_weights(rows, inputs.row_precision, noise_precision)
    row_counters = [counter + block.first_row for counter in inputs.counters]
    residuals, weights = draw_residuals(
        block.columns, inputs.grade_table, latent_scores, weights, row_counters
    )

    if standard_gammas is not None:
        noise_precision = backend.redraw_noise_precision(
            rows, weights, residuals, noise_precision, standard_gammas, inputs.noise_shape
        )

    # The conditional is Gaussian, so one Newton step from the old vector reaches its mean.
    n_sampled = len(inputs.scatter)
    deviations = arranged[:, :n_sampled] - block.covariates @ inputs.coefficients
    gradients = deviations @ -inputs.precisions[0]
    if exposure_gradients is not None:
        gradients[:, : exposure_gradients.shape[1]] += exposure_gradients
    vector_counter = inputs.counters[2] + block.first_id * n_sampled
    step, noise = backend.solve_conditionals(
        rows,
        inputs.designs,
        weights,
        residuals,
        inputs.precisions,
        exposure_multiples,
        gradients,
        backend.normals(vector_counter, gradients),
    )
    means = None
    if inputs.with_statistics:
        means = step @ inputs.scatter + old_vectors
    # Over-relaxation (Adler, 1981) keeps the conditional, but lands on the far side of its mean.
    step *= 1 + _OVERSHOOT
    noise *= (1 - _OVERSHOOT**2) ** 0.5
    step += noise
    vectors = step @ inputs.scatter
    vectors += old_vectors

    deviations += step
    sums = prior_statistics(block, deviations)
    if inputs.with_statistics:
        arranged[:, :n_sampled] += step
        sums |= _row_statistics(inputs, block, weights, latent_scores + residuals, arranged)
    return BlockDraw(vectors, means, to_numpy(noise_precision), sums)


def prior_statistics(block: Block, deviations: Array) -> dict[str, np.ndarray]:
    """Sum what the priors need, given the sampled columns less their prior means."""
    return _on_host(
        {"cross_products": block.covariates.T @ deviations, "squares": deviations.T @ deviations}
    )


def draw_residuals(
    columns: dict[str, Array],
    grade_table: Array | None,
    latent_scores: Array,
    weights: Array,
    counters: list[int],
) -> tuple[Array, Array]:
    """Draw each row's latent value less its latent score. Also returns the rows' weights.

    A row without a click was either examined and disliked, or not examined. That is drawn too, and
    an unexamined row gets a weight of 0.
    """
    if grade_table is None:
        return columns["label"] - latent_scores, weights

    backend = _backend_for(latent_scores)
    cells = columns["cell"]
    residuals = backend.truncated_normals(counters[0], grade_table, cells, latent_scores, weights)

    examination = columns.get("examination")
    if examination is not None:
        highs = backend.gather(grade_table[1], cells) - latent_scores
        examined_and_disliked = examination * backend.cdf(highs)
        no_click = 1 - examination + examined_and_disliked
        uniforms = backend.uniforms(counters[1], examination)
        weights = weights * (uniforms * no_click <= examined_and_disliked)
    return residuals, weights


def _row_statistics(
    inputs: SweepInputs, block: Block, weights: Array, latent_values: Array, vectors: Array
) -> dict[str, np.ndarray]:
    """Sum what the likelihoods and the selection bias need, under the new, arranged vectors."""
    backend = _backend_for(vectors)
    cells = block.columns["cell"]
    latent_scores = backend.latent_scores(block.rows, vectors, inputs.designs)
    no_origins = to_device_of(vectors, np.zeros(inputs.n_cells))
    # A Gaussian likelihood reads the residuals, and an ordinal one the positions within grades.
    if inputs.grade_table is None:
        residuals = latent_values - latent_scores
        moments = backend.moments(cells, no_origins, weights, residuals, latent_scores)
    else:
        _, _, origins, units = inputs.grade_table
        moments = backend.moments(cells, origins, weights, latent_values, latent_scores)
        for column, power in enumerate(_POWERS_OF_X):
            moments[:, column] /= units**power
    sums = {"cell_moments": moments}

    log_propensity_residual = block.columns.get(LOG_PROPENSITY_RESIDUAL)
    if log_propensity_residual is not None:
        one_cell = cells * 0
        sums["propensity_moments"] = backend.moments(
            one_cell,
            no_origins[:1],
            weights,
            log_propensity_residual,
            latent_values - latent_scores,
        )
    return _on_host(sums)


def _on_host(sums: dict[str, Array]) -> dict[str, np.ndarray]:
    return {name: to_numpy(total).astype(np.float64) for name, total in sums.items()}


def _backend_for(array: Array) -> ModuleType:
    if isinstance(array, torch.Tensor):
        return portable
    return compiled
