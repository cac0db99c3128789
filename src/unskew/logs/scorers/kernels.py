"""The loops that NumPy lacks. Each runs on one core and frees the GIL, for threads to share."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeAlias, TypeVar

import numba
import numpy as np
from scipy import sparse
from threadpoolctl import ThreadpoolController

from unskew.jit import kernel

Part = TypeVar("Part")
Result = TypeVar("Result")
Csr: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray]

compiled = kernel(nogil=True, fastmath={"reassoc", "contract", "nsz", "arcp"})
_pools = cache(ThreadpoolController)
_SCORES_PER_BLOCK = 1 << 22
_FEWEST_IN_BLOCK, _MOST_IN_BLOCK = 8, 512
_MOST_THREADS = 16
"""Each holds a block of scores, so memory grows with their number."""


def in_parallel(work: Callable[[Part], Result], parts: Iterable[Part]) -> list[Result]:
    """Each part's result. A part has one core, so results do not depend on how many there are."""
    parts = list(parts)
    if len(parts) < 2:
        return [work(part) for part in parts]
    with _pools().limit(limits=1, user_api="blas"):
        pool = ThreadPoolExecutor(min(_MOST_THREADS, numba.config.NUMBA_NUM_THREADS))
        try:
            return list(pool.map(work, parts))
        finally:
            pool.shutdown(cancel_futures=True)  # so that an interrupt need not wait for the rest


def by_blocks(work: Callable[[slice], Result], users: int, items: int) -> list[Result]:
    """Work through the users a few at a time, so that memory does not grow with their number."""
    size = min(max(_SCORES_PER_BLOCK // items, _FEWEST_IN_BLOCK), _MOST_IN_BLOCK)
    return in_parallel(work, spans(users, size) or [slice(0, 0)])


def spans(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def csr(matrix: sparse.csr_array) -> Csr:
    """Its arrays, in the types that the loops are compiled for."""
    starts, columns = (a.astype(np.int32, copy=False) for a in (matrix.indptr, matrix.indices))
    return starts, columns.view(np.uint32), matrix.data.astype(np.float32, copy=False)


@compiled
def add_product(left: Csr, right: Csr, out: np.ndarray) -> None:
    """out += left · right, for two sparse matrices and a dense result."""
    (starts, inner, factors), (bounds, columns, values) = left, right
    for row in range(len(out)):
        sums = out[row]
        for entry in range(starts[row], starts[row + 1]):
            factor, begin, end = factors[entry], bounds[inner[entry]], bounds[inner[entry] + 1]
            where, what = columns[begin:end], values[begin:end]
            for at in range(len(where)):
                sums[where[at]] += factor * what[at]


@compiled
def add_dense_product(left: Csr, right: np.ndarray, first: int, out: np.ndarray) -> None:
    """out += left[first:] · right"""
    starts, inner, factors = left
    for row in range(len(out)):
        sums = out[row]
        for entry in range(starts[first + row], starts[first + row + 1]):
            factor, vector = factors[entry], right[inner[entry]]
            for at in range(len(sums)):
                sums[at] += factor * vector[at]


def times_dense(left: sparse.csr_array, right: np.ndarray) -> np.ndarray:
    out, parts = np.zeros((left.shape[0], right.shape[1]), np.float32), csr(left)
    right = np.ascontiguousarray(right, np.float32)
    in_parallel(lambda s: add_dense_product(parts, right, s.start, out[s]), spans(len(out), 4096))
    return out


def top(scores: np.ndarray, n: int) -> np.ndarray:
    """Each row's `n` best columns, best first, and −1 where only −∞ is left."""
    best = np.full((len(scores), min(n, scores.shape[1])), -1, np.int32)
    _top(np.ascontiguousarray(scores, np.float32), best)
    return best


@compiled
def _top(scores: np.ndarray, best: np.ndarray) -> None:
    heap = np.empty(best.shape[1], np.float32)
    for row in range(len(scores)):
        heap[:] = -np.inf
        places = best[row]
        _largest(scores[row], places, heap)
        for last in range(len(heap) - 1, 0, -1):  # the least of the rest goes to their end
            value, place = heap[last], places[last]
            heap[last], places[last] = heap[0], places[0]
            _replace_least(heap[:last], places, value, place)


@compiled
def bar(scores: np.ndarray, starts: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> None:
    """Set −∞ where these rows of a CSR pattern have an entry."""
    for line, row in enumerate(rows):
        for at in range(starts[:-1][row], starts[1:][row]):
            scores[line, columns[at]] = -np.inf


@compiled
def _largest(line: np.ndarray, places: np.ndarray, heap: np.ndarray) -> None:
    """Put a line's largest values in a heap whose root is the least, and their places beside."""
    least = heap[0]
    for place in range(len(line)):
        if line[place] > least:
            _replace_least(heap, places, line[place], place)
            least = heap[0]


@compiled
def _is_worse(value: float, place: int, other_value: float, other_place: int) -> bool:
    """Ties go to the earlier column, so that a short list is the start of a long one."""
    return value < other_value or (value == other_value and place > other_place)


@compiled
def _replace_least(heap: np.ndarray, places: np.ndarray, value: float, place: int) -> None:
    at = 0
    while 2 * at + 1 < len(heap):
        child = 2 * at + 1
        other = child + 1
        if other < len(heap) and _is_worse(heap[other], places[other], heap[child], places[child]):
            child = other
        if not _is_worse(heap[child], places[child], value, place):
            break
        heap[at], places[at], at = heap[child], places[child], child
    heap[at], places[at] = value, place


def largest_products(
    left: sparse.csr_array, right: sparse.csr_array, kept: int
) -> sparse.csr_array:
    """left · right, for positive entries, of which each row keeps only its largest."""
    width, parts = right.shape[1], csr(right)

    def part(rows: slice) -> sparse.csr_array:
        shape = rows.stop - rows.start, kept
        columns, values = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        _largest_products(csr(left[rows]), parts, np.zeros(width, np.float32), columns, values)
        starts = np.append(0, (found := values > 0).sum(1).cumsum()).astype(np.int32)
        return sparse.csr_array((values[found], columns[found], starts), (shape[0], width))

    return sparse.vstack(in_parallel(part, spans(left.shape[0], 2048)), "csr")


@compiled
def _largest_products(
    left: Csr, right: Csr, sums: np.ndarray, where: np.ndarray, what: np.ndarray
) -> None:
    (starts, inner, factors), (bounds, columns, values) = left, right
    touched, found = np.zeros(len(sums) + 1, np.uint32), np.empty_like(sums)
    for row in range(len(where)):
        count = 0
        for entry in range(starts[row], starts[row + 1]):
            for at in range(bounds[inner[entry]], bounds[inner[entry] + 1]):
                term = factors[entry] * values[at]
                touched[count] = columns[at]
                count += sums[columns[at]] == 0 and term > 0
                sums[columns[at]] += term
        for slot in range(count):
            found[slot], sums[touched[slot]] = sums[touched[slot]], 0
        _largest(found[:count], where[row], what[row])
        for slot in range(where.shape[1]):
            where[row, slot] = touched[where[row, slot]]


@compiled
def links(
    starts: np.ndarray, sources: np.ndarray, weights: Csr, targets: np.ndarray, width: int
) -> np.ndarray:
    """Users × targets × 4: the largest weight from a user's items to the target, the share of
    them that have a positive one, and the weights from the last item and the one before.
    """
    bounds, columns, values = weights
    out = np.zeros((len(targets), targets.shape[1], 4), np.float32)
    slots = np.full(width + 1, -1, np.int16)  # the last is for empty places
    for user in range(len(targets)):
        first, end = starts[user], starts[user + 1]
        for place in range(targets.shape[1]):
            slots[targets[user, place]] = place
        for row in range(first, end):
            for at in range(bounds[sources[row]], bounds[sources[row] + 1]):
                slot = slots[columns[at]]
                if slot >= 0:
                    out[user, slot, 0] = max(out[user, slot, 0], values[at])
                    out[user, slot, 1] += (values[at] > 0) / (end - first)
                    if end - row <= 2:
                        out[user, slot, 1 + end - row] = values[at]
        for target in targets[user]:
            slots[target] = -1
    return out


@compiled
def add_scaled(
    scores: np.ndarray, weight: float, normalised: bool, lengths: np.ndarray, total: np.ndarray
) -> None:
    """total += weight · scores. If `normalised`, each row is first divided by its length."""
    for row in range(len(total)):
        line, sums = scores[row], total[row]
        if normalised:
            squares = np.float32(1e-30)
            for at in range(len(line)):
                squares += line[at] * line[at]
            lengths[row] = np.sqrt(squares)
        factor = np.float32(weight) / lengths[row]
        for at in range(len(line)):
            sums[at] += factor * line[at]
