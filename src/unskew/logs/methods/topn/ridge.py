"""Ridge regression of every item on the others, without forming an items × items matrix.

The items are cut into blocks of related ones. Each block is regressed exactly on the inputs that
co-occur with it most, and keeps its largest weights. A small catalogue is one block, and is exact.
"""

import numpy as np
import pandas as pd
import torch
from scipy import linalg, sparse

from unskew.kernels.arrays import to_device, to_numpy
from unskew.logs.scorers.kernels import Csr, compiled, csr, in_parallel, times_dense
from unskew.logs.scorers.sparse_rows import sparse_product

MAX_INPUTS = 1024
"""The usual limit on the inputs of one block's regression. Three times as many ranked no better."""
_VAST_CATALOGUE = 200_000
_LARGEST_WHOLE_GRAM = 6000
_EMBEDDING_SIZE = 32
_SMOOTHING_STEPS = 6


def inputs_per_block(n_items: int, limit: int) -> int:
    """Return how many inputs a block's regression may have."""
    if n_items <= MAX_INPUTS:
        return n_items
    if n_items > _VAST_CATALOGUE:  # most items then have few neighbours
        return max(limit // 2, 1)
    return min(n_items, limit)


def solving_seconds(n_items: int, limit: int) -> float:
    """Estimate the time to solve all blocks' systems on one core."""
    n_inputs = inputs_per_block(n_items, limit)
    seconds = n_items * (8e-6 + n_inputs * (n_inputs * 4e-11 + 3e-8))
    if n_items > n_inputs:  # the blocks' inputs overlap
        return 2 * seconds
    return seconds


def related_blocks(interactions: sparse.csr_array, n_inputs: int, seed: int) -> list[np.ndarray]:
    """Group items that share users, by halving an embedding along its principal axis."""
    n_items = interactions.shape[1]
    embedding = _embed_items(interactions, seed)
    # A block fills at most a third of its inputs, which leaves room for neighbours outside it.
    max_block_size = max(n_inputs // 3, 1)

    def bisect(items: np.ndarray) -> list[np.ndarray]:
        if len(items) <= max_block_size:
            return [items]
        centred = embedding[items] - embedding[items].mean(0)
        _, axes = np.linalg.eigh(centred.T @ centred)
        low, high = np.array_split(items[np.argsort(centred @ axes[:, -1])], 2)
        return bisect(low) + bisect(high)

    return bisect(np.arange(n_items))


def _embed_items(interactions: sparse.csr_array, seed: int) -> np.ndarray:
    """Smooth random vectors over the user-item graph, which draws related items together."""
    mean_by_user = _normalise_rows(interactions)
    mean_by_item = _normalise_rows(interactions.T.tocsr())
    shape = interactions.shape[1], _EMBEDDING_SIZE
    embedding = np.random.default_rng(seed).standard_normal(shape, np.float32)
    for _ in range(_SMOOTHING_STEPS):
        embedding = times_dense(mean_by_item, times_dense(mean_by_user, embedding))
        embedding -= embedding.mean(0)
    embedding /= np.linalg.norm(embedding, axis=1, keepdims=True) + 1e-30
    return embedding


def _normalise_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    return sparse.diags_array(1 / np.maximum(matrix.sum(1), 1e-9)) @ matrix


def regress(
    inputs: sparse.csr_array,
    targets: sparse.csr_array,
    penalties: np.ndarray,
    blocks: list[np.ndarray],
    n_inputs: int,
    weights_per_item: int,
    device: torch.device | None = None,
) -> sparse.csr_array:
    """Find the items × items matrix B that minimises ‖targets − inputs·B‖² + Σ penalties_i ‖B_i‖².

    B has a zero diagonal, and at most `weights_per_item` entries for each target. With a device,
    the blocks' systems are solved there.
    """
    is_autoencoder = targets is inputs
    inputs_by_item = inputs.T.tocsr()
    targets_by_item = inputs_by_item
    if not is_autoencoder:
        targets_by_item = targets.T.tocsr()
    input_norms = np.sqrt(inputs_by_item.power(2).sum(1) + penalties)
    inverse_norms = (1 / (input_norms + 1e-30)).astype(np.float32)
    n_items = len(penalties)
    input_arrays = csr(inputs)
    # Blocks share their popular inputs, whose products cost most.
    whole_gram = None
    if is_autoencoder and len(blocks) > 1 and n_items <= _LARGEST_WHOLE_GRAM:
        whole_gram = _whole_gram(inputs_by_item)

    def solve_block(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each target's input items and their weights, both of shape targets × k."""
        block_targets = targets_by_item[block]
        input_items = _select_inputs(block, block_targets, input_arrays, inverse_norms, n_inputs)
        cross = None
        if whole_gram is not None:
            gram = whole_gram[input_items][:, input_items]
        elif is_autoencoder:
            (block_inputs,) = _without_empty_columns(inputs_by_item[input_items])
            gram = _dense_product(
                csr(block_inputs), csr(block_inputs.T.tocsr()), len(input_items), True
            )
        else:
            block_inputs, block_targets = _without_empty_columns(
                inputs_by_item[input_items], block_targets
            )
            examples = csr(block_inputs.T.tocsr())
            gram = _dense_product(csr(block_inputs), examples, len(input_items), True)
            cross = _dense_product(csr(block_targets), examples, len(input_items), False)
        # With no penalty, two items of the same users would make the matrix singular.
        ridge = np.maximum(penalties[input_items], 1e-4 * gram.diagonal() + 1e-6)
        gram[np.diag_indices_from(gram)] += ridge

        k = min(weights_per_item, len(input_items))
        if device:
            largest, weights = _solve_and_prune_on(device, gram, cross, len(block), k)
        else:
            largest, weights = _solve_and_prune(gram, cross, len(block), k)
        return input_items[largest], weights

    return _assemble(blocks, in_parallel(solve_block, blocks), inputs.shape[1])


def _select_inputs(
    block: np.ndarray,
    block_targets: sparse.csr_array,
    inputs: Csr,
    inverse_norms: np.ndarray,
    n_inputs: int,
) -> np.ndarray:
    """Return the items outside the block that co-occur with it most, followed by the block."""
    examples, rows = pd.factorize(block_targets.indices)[::-1]
    totals = np.bincount(rows, block_targets.data, len(examples)).astype(np.float32)
    summed = np.array([0, len(examples)], np.int32), examples.astype(np.uint32), totals
    _, neighbours, similarities = sparse_product(summed, inputs, inverse_norms)
    is_outside = ~np.isin(neighbours, block, kind="table")
    neighbours = neighbours[is_outside]

    room = n_inputs - len(block)
    if room < len(neighbours):
        neighbours = neighbours[np.argpartition(-similarities[is_outside], room)[:room]]
    # With the block last, its rows of the inverse need only a corner of the Cholesky factor.
    return np.append(neighbours, block).astype(np.int32)


def _without_empty_columns(*matrices: sparse.csr_array) -> list[sparse.csr_array]:
    """Renumber the columns that any matrix has, so that a transpose need not visit the others."""
    codes, columns = pd.factorize(np.concatenate([matrix.indices for matrix in matrices]))
    ends = np.cumsum([matrix.nnz for matrix in matrices])
    return [
        sparse.csr_array((matrix.data, indices, matrix.indptr), (matrix.shape[0], len(columns) + 1))
        for matrix, indices in zip(
            matrices, np.split(codes.astype(np.int32), ends[:-1]), strict=True
        )
    ]


def _whole_gram(by_item: sparse.csr_array) -> np.ndarray:
    upper = _dense_product(csr(by_item), csr(by_item.T.tocsr()), by_item.shape[0], True)
    upper += np.triu(upper, 1).T
    return upper


def _solve_and_prune(
    gram: np.ndarray, cross: np.ndarray | None, n_targets: int, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Solve one block, and return the indices and values of each target's `k` largest weights.

    The targets are the same items as the last `n_targets` inputs, and none may predict itself.
    `cross` is YᵀX, or None if the targets are those inputs themselves, as in EASE.
    """
    # The targets' rows of P = gram⁻¹ = L⁻ᵀL⁻¹.
    factor = linalg.cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False)
    inverse = np.zeros((len(gram), n_targets), np.float32, order="F")
    inverse[-n_targets:] = linalg.lapack.strtri(factor[-n_targets:, -n_targets:], lower=True)[0]
    inverse = linalg.blas.strsm(1, factor, inverse, lower=True, trans_a=True, overwrite_b=True).T

    diagonal = np.arange(n_targets), np.arange(len(gram) - n_targets, len(gram))
    if cross is None:
        weights = -inverse / inverse[diagonal][:, None]
    else:
        weights = linalg.cho_solve((factor, True), cross.T, check_finite=False).T
        multipliers = weights[diagonal] / inverse[diagonal]  # Lagrange's, for the zero diagonal
        weights -= inverse * multipliers[:, None]
    weights[diagonal] = 0

    largest = np.argpartition(-np.abs(weights), k - 1)[:, :k]
    return largest, np.take_along_axis(weights, largest, 1)


def _solve_and_prune_on(
    device: torch.device, gram: np.ndarray, cross: np.ndarray | None, n_targets: int, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Do what `_solve_and_prune` does, in PyTorch."""
    upper = to_device(gram, device).triu()
    precision = torch.cholesky_inverse(torch.linalg.cholesky(upper + upper.triu(1).T))
    first_target = len(gram) - n_targets
    inverse = precision[first_target:]

    if cross is None:
        weights = -inverse / inverse.diagonal(first_target)[:, None]
    else:
        weights = to_device(cross, device) @ precision
        multipliers = weights.diagonal(first_target) / inverse.diagonal(first_target)
        weights -= inverse * multipliers[:, None]
    weights.diagonal(first_target).zero_()

    largest = weights.abs().topk(k).indices
    return to_numpy(largest), to_numpy(weights.gather(1, largest))


def _assemble(
    blocks: list[np.ndarray], solutions: list[tuple[np.ndarray, np.ndarray]], n_items: int
) -> sparse.csr_array:
    """Join the blocks' input items and weights into one matrix of inputs × targets."""
    input_items, weights = zip(*solutions, strict=True)
    lengths = np.concatenate([np.full(len(part), part.shape[1]) for part in input_items])
    values = np.concatenate([part.ravel() for part in weights])
    columns = np.concatenate([part.ravel() for part in input_items])
    starts = np.append(0, lengths.cumsum()).astype(np.int32)
    in_block_order = sparse.csr_array((values, columns, starts), (n_items, n_items))

    matrix = in_block_order[np.argsort(np.concatenate(blocks))].T.tocsr()
    matrix.eliminate_zeros()
    return matrix


def _dense_product(left: Csr, right: Csr, n_columns: int, upper_only: bool) -> np.ndarray:
    """Return left · right as a dense matrix. The columns of `right` must be sorted in each row."""
    product = np.zeros((len(left[0]) - 1, n_columns), np.float32)
    _add_product(left, right, upper_only, product)
    return product


@compiled
def _add_product(left: Csr, right: Csr, upper_only: bool, product: np.ndarray) -> None:
    left_starts, left_columns, left_values = left
    right_starts, right_columns, right_values = right
    for row in range(len(product)):
        sums = product[row]
        first_column = 0
        if upper_only:
            first_column = row
        for entry in range(left_starts[row], left_starts[row + 1]):
            factor = left_values[entry]
            start = right_starts[left_columns[entry]]
            # Walk backwards, so as to stop at the diagonal.
            index = right_starts[left_columns[entry] + 1] - 1
            while index >= start and right_columns[index] >= first_column:
                sums[right_columns[index]] += factor * right_values[index]
                index -= 1
