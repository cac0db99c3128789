"""The sampler's backend in batched PyTorch, for any device.

Each function does what its namesake in `compiled` does, with the same random numbers.
"""

import torch
from torch import Tensor

from unskew.kernels.batches import PaddedBatches
from unskew.logs.methods.bayes.random_normal import HASH_ROUNDS, MAX_DEVIATIONS

_LOW_32_BITS = (1 << 32) - 1
_ROWS_PER_BLOCK = 1 << 21


def row_weights(rows: PaddedBatches, row_precision: Tensor, factors: Tensor) -> Tensor:
    return gather(row_precision, rows.others) * _by_row(rows, factors)


def redraw_noise_precision(
    rows: PaddedBatches,
    weights: Tensor,
    residuals: Tensor,
    old_precision: Tensor,
    standard_gammas: Tensor,
    prior_rate: float,
) -> Tensor:
    errors = squared_errors(rows, weights, residuals) / old_precision
    precision = standard_gammas / (prior_rate + errors / 2)
    weights.mul_(_by_row(rows, precision / old_precision))
    return precision


def _by_row(rows: PaddedBatches, by_id: Tensor) -> Tensor:
    return by_id.repeat_interleave(rows.counts, output_size=len(rows.others))


def gather(values: Tensor, indices: Tensor) -> Tensor:
    return values.index_select(0, indices.int())


def squared_errors(rows: PaddedBatches, weights: Tensor, residuals: Tensor) -> Tensor:
    return rows.row_sums(weights * residuals**2)


def latent_scores(rows: PaddedBatches, vectors: Tensor, designs: Tensor) -> Tensor:
    width = min(vectors.shape[1], designs.shape[1])
    n_rows = len(rows.others)
    scores = designs.new_empty(n_rows + 1)  # the last entry takes the batches' padding

    def score_batch(ids: Tensor, entries: Tensor, is_real: Tensor) -> None:
        products = designs[rows.others[entries], :width] @ vectors[ids, :width, None]
        scores[entries.where(is_real, n_rows)] = products[..., 0]

    rows.for_each_batch(score_batch, width + 8, width)
    return scores[:-1]


def uniforms(counter: int, like: Tensor) -> Tensor:
    bits = torch.arange(counter, counter + like.numel(), device=like.device) & _LOW_32_BITS
    for shift, multiplier in HASH_ROUNDS:
        bits = (bits ^ bits >> shift) * multiplier & _LOW_32_BITS
    return (((bits >> 9).float() + 0.5) * 2.0**-23).reshape(like.shape)


def normals(counter: int, like: Tensor) -> Tensor:
    return torch.special.ndtri(uniforms(counter, like))


def cdf(values: Tensor) -> Tensor:
    return torch.special.erfc(values.clamp(min=-MAX_DEVIATIONS) * -(0.5**0.5)) / 2


def truncated_normals(
    counter: int, bounds: Tensor, cells: Tensor, means: Tensor, precisions: Tensor
) -> Tensor:
    lows = gather(bounds[0], cells) - means
    highs = gather(bounds[1], cells) - means
    scales = precisions.sqrt()
    is_mirrored = lows + highs > 0
    standard_lows = (-highs).where(is_mirrored, lows) * scales
    standard_highs = (-lows).where(is_mirrored, highs) * scales

    draws = uniforms(counter, lows)
    draws = (1 - draws).where(is_mirrored, draws)
    cdf_low = cdf(standard_lows)
    probabilities = cdf_low + draws * (cdf(standard_highs) - cdf_low)
    draws = torch.special.ndtri(probabilities.clamp(1e-36, 1 - 2.0**-24))
    draws = draws.clamp(standard_lows, standard_highs)
    return (-draws).where(is_mirrored, draws) / scales


def moments(cells: Tensor, origins: Tensor, weights: Tensor, values: Tensor, y: Tensor) -> Tensor:
    n_cells = len(origins)
    x = values - gather(origins, cells)
    sums = weights.new_zeros((n_cells, 5), dtype=torch.float64)
    all_cells = torch.arange(n_cells, device=cells.device)[:, None]
    for start in range(0, len(cells), _ROWS_PER_BLOCK):
        block = slice(start, start + _ROWS_PER_BLOCK)
        w = weights[block]
        wx = w * x[block]
        terms = torch.stack([w, wx, wx * x[block], w * y[block], wx * y[block]], 1)
        sums += (cells[block] == all_cells).double() @ terms.double()
    return sums


def solve_conditionals(
    rows: PaddedBatches,
    designs: Tensor,
    weights: Tensor,
    residuals: Tensor,
    precisions: Tensor,
    multiples: Tensor,
    gradients: Tensor,
    standard_normals: Tensor,
) -> tuple[Tensor, Tensor]:
    size = gradients.shape[1]
    designs = designs[:, :size].contiguous()
    solutions = gradients.new_empty((*gradients.shape, 2))

    def solve_batch(ids: Tensor, entries: Tensor, is_real: Tensor) -> None:
        batch_designs = designs[rows.others[entries]]
        weighted = (batch_designs * (weights[entries] * is_real)[..., None]).mT
        systems = precisions[0] + multiples[ids, None, None] * precisions[1]
        systems = torch.baddbmm(systems, weighted, batch_designs)
        right_sides = torch.baddbmm(
            gradients[ids, :, None], weighted, residuals[entries][..., None]
        )

        factors, failed = torch.linalg.cholesky_ex(systems)
        if failed.any():  # rounding left a pivot at zero or below
            systems.diagonal(dim1=1, dim2=2).mul_(1 + 1e-4 * (failed > 0)[:, None])
            factors = torch.linalg.cholesky(systems.double()).float()
        whitened = torch.linalg.solve_triangular(factors, right_sides, upper=False)
        both = torch.cat([whitened, standard_normals[ids, :, None]], 2)
        solutions[ids] = torch.linalg.solve_triangular(factors.mT, both, upper=True)

    rows.for_each_batch(solve_batch, 2 * size + 8, 4 * size * size)
    return solutions[..., 0], solutions[..., 1]
