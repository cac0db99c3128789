"""Ridge regression of every item on the others, without ever forming items².

The items are cut into blocks of related ones. Each block is regressed exactly on the inputs that
go with it most, and keeps its largest weights. A small catalogue is solved exactly.
"""

import numpy as np
import torch
from scipy import linalg, sparse

from unskew.kernels.arrays import to_device, to_numpy
from unskew.logs.scorers.kernels import Csr, compiled, csr, in_parallel, times_dense

INPUTS = 1024
"""Of one block's regression. Three times as many ranked no better."""
_VAST = 200_000
_DIRECTIONS, _SMOOTHINGS = 32, 6


def most_inputs(items: int) -> int:
    """In a vast catalogue most items have few neighbours, and half as many inputs hold them."""
    return min(items, INPUTS // (1 + (items > _VAST)))


def related_blocks(picks: sparse.csr_array, seed: int) -> list[np.ndarray]:
    """Groups of items that share users, each small enough to leave room for other inputs."""
    n_items = picks.shape[1]
    to_users, to_items = _averaging(picks), _averaging(picks.T.tocsr())
    places = np.random.default_rng(seed).standard_normal((n_items, _DIRECTIONS), np.float32)
    for _ in range(_SMOOTHINGS):  # each walk to the users and back draws related items together
        places = times_dense(to_items, times_dense(to_users, places))
        places -= places.mean(0)
    places /= np.linalg.norm(places, axis=1, keepdims=True) + 1e-30

    def halved(items: np.ndarray) -> list[np.ndarray]:
        if len(items) <= max(most_inputs(n_items) // 3, 1):
            return [items]
        centred = places[items] - places[items].mean(0)
        widest = np.linalg.eigh(centred.T @ centred)[1][:, -1]
        low, high = np.array_split(items[np.argsort(centred @ widest)], 2)
        return halved(low) + halved(high)

    return halved(np.arange(n_items))


def _averaging(matrix: sparse.csr_array) -> sparse.csr_array:
    return sparse.diags_array(1 / np.maximum(matrix.sum(1), 1e-9)) @ matrix


def regress(
    inputs: sparse.csr_array,
    targets: sparse.csr_array,
    penalties: np.ndarray,
    blocks: list[np.ndarray],
    kept: int,
    device: torch.device | None = None,
) -> sparse.csr_array:
    """B, items × items, that minimises |targets − inputs·B|² + Σ penalties·B² with a zero diagonal.

    It has at most `kept` weights for each target, and is exact if one block holds every item.
    With a device, the blocks' systems are solved there.
    """
    by_input = inputs.T.tocsr()
    by_target = by_input if targets is inputs else targets.T.tocsr()
    spread = np.sqrt(by_input.power(2).sum(1) + penalties)

    def solve(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own = by_target[block]
        shared = sparse.csr_array(np.ones((1, len(block)), np.float32)) @ own @ inputs
        outside = ~np.isin(shared.indices, block, kind="table")
        others = shared.indices[outside]
        if (room := most_inputs(len(penalties)) - len(block)) < len(others):
            others = others[np.argpartition(-shared.data[outside] / spread[others], room)[:room]]
        # With the block last, its corner of the inverse needs little of the Cholesky factor.
        chosen = np.append(others, block).astype(np.int32)
        gram, cross = _equations(
            by_input[chosen], None if targets is inputs else own, penalties[chosen]
        )
        count = min(kept, len(chosen))
        if device:
            return _largest_on(device, gram, cross, len(block), chosen, count)
        weights = _solution(gram, cross, len(block))
        largest = np.argpartition(-np.abs(weights), count - 1)[:, :count]
        return chosen[largest], np.take_along_axis(weights, largest, 1)

    sources, weights = zip(*in_parallel(solve, blocks), strict=True)
    counts = np.concatenate([np.full(len(part), part.shape[1]) for part in sources])
    flat = (np.concatenate([part.ravel() for part in parts]) for parts in (weights, sources))
    shape = inputs.shape[1], inputs.shape[1]
    by_block = sparse.csr_array((*flat, np.append(0, counts.cumsum()).astype(np.int32)), shape)
    solution = by_block[np.argsort(np.concatenate(blocks))].T.tocsr()
    solution.eliminate_zeros()
    return solution


def _equations(
    inputs: sparse.csr_array, targets: sparse.csr_array | None, penalties: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """The upper triangle of inputs × inputs, and any targets × inputs, from a row for each."""
    rows = csr(inputs.T.tocsr())
    gram = _products(csr(inputs), rows, len(penalties), True)
    # With no penalty, two items of the same users would leave no solution.
    gram[np.diag_indices_from(gram)] += np.maximum(penalties, 1e-4 * gram.diagonal() + 1e-6)
    return gram, None if targets is None else _products(csr(targets), rows, len(gram), False)


def _largest_on(
    device: torch.device,
    gram: np.ndarray,
    cross: np.ndarray | None,
    targets: int,
    inputs: np.ndarray,
    kept: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Of `_solution`, in PyTorch: each target's most weighty inputs, and their weights."""
    upper, first = to_device(gram, device), len(gram) - targets
    precision = torch.cholesky_inverse(torch.linalg.cholesky(upper + upper.triu(1).T))
    inverse = precision[first:]
    if cross is None:
        weights = -inverse / inverse.diagonal(first)[:, None]
    else:
        weights = to_device(cross, device) @ precision
        weights -= inverse * (weights.diagonal(first) / inverse.diagonal(first))[:, None]
    weights.diagonal(first).zero_()
    largest = weights.abs().topk(kept).indices
    return inputs[to_numpy(largest)], to_numpy(weights.gather(1, largest))


def _solution(gram: np.ndarray, cross: np.ndarray | None, count: int) -> np.ndarray:
    """Targets × inputs. They stand for the same items as the last `count` inputs, of which none
    may predict itself. Without `cross`, they are those inputs.
    """
    factor = linalg.cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False)
    corner = linalg.lapack.strtri(factor[-count:, -count:], lower=True)[0]
    inverse = np.zeros((len(gram), count), np.float32, order="F")
    inverse[-count:] = corner
    inverse = linalg.blas.strsm(1, factor, inverse, lower=True, trans_a=True, overwrite_b=True).T
    own = np.arange(count), np.arange(len(gram) - count, len(gram))
    if cross is None:  # EASE
        weights = -inverse / inverse[own][:, None]
    else:
        weights = linalg.cho_solve((factor, True), cross.T, check_finite=False).T
        weights -= inverse * (weights[own] / inverse[own])[:, None]
    weights[own] = 0
    return weights


@compiled
def _products(left: Csr, right: Csr, width: int, upper: bool) -> np.ndarray:
    """left · right as a dense matrix, or only its upper triangle."""
    (starts, inner, factors), (bounds, columns, values) = left, right
    out = np.zeros((len(starts) - 1, width), np.float32)
    for row in range(len(out)):
        sums, least = out[row], row if upper else 0
        for entry in range(starts[row], starts[row + 1]):
            factor, begin, at = factors[entry], bounds[inner[entry]], bounds[inner[entry] + 1] - 1
            while at >= begin and columns[at] >= least:
                sums[columns[at]] += factor * values[at]
                at -= 1
    return out
