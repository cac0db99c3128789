"""The loops of `compiled` as batched PyTorch, for any device, with the same random numbers."""

import torch
from torch import Tensor
from torch.nn import functional

from unskew.kernels.batches import Batches
from unskew.logs.methods.bayes.random_normal import FAR, MIXING

_WORD = (1 << 32) - 1
_ROWS_PER_BLOCK = 1 << 21


def scaled(rows: Batches, values: Tensor, by_id: Tensor) -> Tensor:
    return values.mul_(by_id.repeat_interleave(rows.counts, output_size=len(values)))


def taken(values: Tensor, places: Tensor) -> Tensor:
    return values.index_select(0, places.int())


def misfits(rows: Batches, weights: Tensor, residuals: Tensor) -> Tensor:
    """`index_add_` would use atomics, whose order varies between runs."""
    running = functional.pad((weights * residuals**2).cumsum(0, dtype=torch.float64), (1, 0))
    return running[rows.starts].diff().float()


def appeal(rows: Batches, vectors: Tensor, table: Tensor) -> Tensor:
    width = min(vectors.shape[1], table.shape[1])
    out = table.new_empty(len(rows.others) + 1)  # the last place takes the padding

    def fill(ids: Tensor, at: Tensor, real: Tensor) -> None:
        products = table[rows.others[at], :width] @ vectors[ids, :width, None]
        out[at.where(real, len(rows.others))] = products[..., 0]

    rows.work_through(fill, width + 8, width)
    return out[:-1]


def uniforms(counter: int, like: Tensor) -> Tensor:
    bits = torch.arange(counter, counter + like.numel(), device=like.device) & _WORD
    for shift, factor in MIXING:
        bits = (bits ^ bits >> shift) * factor & _WORD
    return (((bits >> 9).float() + 0.5) * 2.0**-23).reshape(like.shape)


def normals(counter: int, like: Tensor) -> Tensor:
    return torch.special.ndtri(uniforms(counter, like))


def below(values: Tensor) -> Tensor:
    return torch.special.erfc(values.clamp(min=-FAR - 0.5) * -(0.5**0.5)) / 2


def truncated(counter: int, lows: Tensor, highs: Tensor, precisions: Tensor) -> Tensor:
    root, shares, flipped = precisions.sqrt(), uniforms(counter, lows), lows + highs > 0
    start, end = (-highs).where(flipped, lows) * root, (-lows).where(flipped, highs) * root
    least, most = below(start), below(end)
    shares = least + (1 - shares).where(flipped, shares) * (most - least)
    drawn = torch.special.ndtri(shares.clamp(1e-36, 1 - 2.0**-24)).clamp(start, end)
    return (-drawn).where(flipped, drawn) / root


def moments(cells: Tensor, count: int, weights: Tensor, x: Tensor, y: Tensor) -> Tensor:
    sums = weights.new_zeros((count, 5), dtype=torch.float64)
    each = torch.arange(count, device=cells.device)[:, None]
    for at, w, a, b in zip(
        *(t.split(_ROWS_PER_BLOCK) for t in (cells, weights, x, y)), strict=True
    ):
        sums += (at == each).double() @ torch.stack(
            [w, w * a, w * a * a, w * b, w * a * b], 1
        ).double()
    return sums


def steps(
    rows: Batches,
    table: Tensor,
    free: Tensor,
    weights: Tensor,
    residuals: Tensor,
    precisions: Tensor,
    shares: Tensor,
    pulls: Tensor,
    noise: Tensor,
) -> tuple[Tensor, Tensor]:
    table, size = table[:, free], len(free)
    found = pulls.new_empty((*pulls.shape, 2))

    def solve(ids: Tensor, at: Tensor, real: Tensor) -> None:
        designs = table[rows.others[at]]
        weighted = (designs * (weights[at] * real)[..., None]).mT
        system = torch.baddbmm(
            precisions[0] + shares[ids, None, None] * precisions[1], weighted, designs
        )
        pull = torch.baddbmm(pulls[ids, :, None], weighted, residuals[at][..., None])
        root, failed = torch.linalg.cholesky_ex(system)
        if failed.any():  # rounding left a pivot at zero or below
            system.diagonal(dim1=1, dim2=2).mul_(1 + 1e-4 * (failed > 0)[:, None])
            root = torch.linalg.cholesky(system.double()).float()
        sides = torch.cat(
            [torch.linalg.solve_triangular(root, pull, upper=False), noise[ids, :, None]], 2
        )
        found[ids] = torch.linalg.solve_triangular(root.mT, sides, upper=True)

    rows.work_through(solve, 2 * size + 8, 4 * size * size)
    return found[..., 0], found[..., 1]
