"""What the re-ranker reads of a shortlist. Stored re-rankers depend on the features' order."""

from collections.abc import Iterable

import numpy as np

from unskew.logs.methods.topn.first_stage import Shortlist
from unskew.logs.methods.topn.histories import Histories
from unskew.logs.methods.topn.item_statistics import Catalogue
from unskew.logs.methods.topn.reranker import log_rank
from unskew.logs.methods.topn.signals import Signal
from unskew.logs.scorers.kernels import Csr, compiled, csr


def shortlist_features(
    shortlist: Shortlist, histories: Histories, signals: Iterable[Signal], catalogue: Catalogue
) -> np.ndarray:
    """Return users × ranks × features. The first features are the signals' normalised scores."""
    items = shortlist.items
    columns = score_features(shortlist)
    columns += catalogue.reranker_features(histories, items)
    for signal in signals:
        if signal.links is None:
            continue
        largest, share_positive, from_last, from_second_last = _summarise_links(
            histories.starts, histories.items, csr(signal.links), items, histories.n_items
        ).transpose(2, 0, 1)
        columns += [largest, share_positive]
        # Without times, which of a user's rows come last says nothing.
        if catalogue.log.median_gap:
            columns += [from_last, from_second_last]

    # Each feature is contiguous, as the re-ranker reads them.
    features = np.empty((len(columns), *items.shape), np.float32)
    for index, column in enumerate(columns):
        features[index] = column
    features[:, items < 0] = 0
    return features.transpose(1, 2, 0)


def score_features(shortlist: Shortlist) -> list[np.ndarray]:
    """Describe shortlisted items by their scores and ranks, under each signal and in total."""
    _, total, by_signal, norms = shortlist
    normalised = [scores / norm[:, None] for scores, norm in zip(by_signal, norms, strict=True)]
    log_rank_of = log_rank(np.arange(total.shape[1])).astype(np.float32)
    log_ranks = [
        log_rank_of[_ranks(np.ascontiguousarray(scores))] for scores in (*by_signal, total)
    ]
    relative_to_best = total / (np.abs(total[:, :1]) + 1e-30)
    return [*normalised, *by_signal, *log_ranks, total, relative_to_best]


@compiled
def _ranks(scores: np.ndarray) -> np.ndarray:
    """Rank each row's scores from 0, ties in order. For short rows, counting beats sorting."""
    ranks = np.empty(scores.shape, np.int32)
    for row in range(len(scores)):
        for place in range(scores.shape[1]):
            score = scores[row, place]
            n_ahead = np.int32(0)
            for other in range(scores.shape[1]):
                is_tied = (scores[row, other] == score) & (other < place)
                n_ahead = np.int32(n_ahead + ((scores[row, other] > score) | is_tied))
            ranks[row, place] = n_ahead
    return ranks


@compiled
def _summarise_links(
    starts: np.ndarray, history_items: np.ndarray, links: Csr, shortlists: np.ndarray, n_items: int
) -> np.ndarray:
    """Summarise the weights from each user's history to each shortlisted item.

    The result has the shape users × ranks × 4. Its last axis holds the largest weight, the share
    of the history with a positive weight, and the weights from the last and the second-last item.
    """
    link_starts, link_targets, link_weights = links
    summary = np.zeros((len(shortlists), shortlists.shape[1], 4), np.float32)
    rank_of_item = np.full(n_items + 1, -1, np.int16)  # the last entry takes the padding of −1
    hits = np.empty(shortlists.shape[1] + 1, np.uint32)
    for user in range(len(shortlists)):
        start = starts[user]
        end = starts[user + 1]
        share = np.float32(1 / max(end - start, 1))
        for rank in range(shortlists.shape[1]):
            rank_of_item[shortlists[user, rank]] = rank

        for row in range(start, end):
            source = history_items[row]
            targets = link_targets[link_starts[source] : link_starts[source + 1]]
            weights = link_weights[link_starts[source] : link_starts[source + 1]]
            # Hits are collected first, without a branch, since no CPU can predict them.
            n_hits = np.uint32(0)
            for link in range(len(targets)):
                hits[n_hits] = link
                n_hits = np.uint32(n_hits + (rank_of_item[targets[link]] >= 0))
            for link in hits[:n_hits]:
                target_rank = rank_of_item[targets[link]]
                weight = weights[link]
                summary[user, target_rank, 0] = max(summary[user, target_rank, 0], weight)
                summary[user, target_rank, 1] += (weight > 0) * share
                if end - row <= 2:
                    summary[user, target_rank, 1 + end - row] = weight

        for item in shortlists[user]:
            rank_of_item[item] = -1
    return summary
