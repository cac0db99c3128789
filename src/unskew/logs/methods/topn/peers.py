"""What the users who are most like one have bought, and when.

Users are compared by the cosine of their decayed purchases, as in TIFU-KNN (Hu et al., 2020).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from unskew.logs.methods.topn.events import Events
from unskew.logs.scorers.kernels import Csr, compiled, csr
from unskew.logs.scorers.top_k import pruned_product

_PEERS = 200
_MOST_USERS_OF_AN_ITEM = 3000
"""An item that more users have is left out of the cosine. It says little, and costs most."""
_MOST_ROWS_OF_A_PEER = 1000


@dataclass(frozen=True, eq=False)
class Peers:
    bought: Events
    """The training log's purchases."""
    rarity: np.ndarray
    """Each item's inverse document frequency."""
    by_item: sparse.csr_array
    """The training users' unit vectors, as items × users."""

    @classmethod
    def of(cls, log: Events, evidence: np.ndarray, n_items: int) -> Self:
        n_users = (_vectors(log, evidence, np.ones(n_items)) > 0).sum(0)
        rarity = np.log1p(len(log) / (n_users + 1)) * (n_users <= _MOST_USERS_OF_AN_ITEM)
        return cls(log.purchases, rarity, _vectors(log, evidence, rarity).T.tocsr())

    def features(
        self,
        events: Events,
        evidence: np.ndarray,
        items: np.ndarray,
        now: np.ndarray,
        half_life: float,
    ) -> list[np.ndarray]:
        """Return each item's share of the peers' purchases: ever, lately, and since `now`."""
        bought = self.bought
        if not len(events):
            return [np.zeros(items.shape)] * 7
        peers = pruned_product(_vectors(events, evidence, self.rarity), self.by_item, _PEERS)
        shares = _shares_of_peers(
            csr(peers),
            bought.starts,
            bought.items,
            bought.times,
            np.exp2((bought.times - bought.times.max(initial=-np.inf)) / half_life),
            now,
            items,
            len(self.rarity),
        )
        relative = shares / (shares.max(2, keepdims=True) + 1e-30)
        nearest = peers.sum(1)[:, None] / _PEERS
        return [*np.sqrt(shares), *relative, nearest]


def _vectors(events: Events, evidence: np.ndarray, rarity: np.ndarray) -> sparse.csr_array:
    shape = len(events), len(rarity)
    matrix = sparse.coo_array((evidence, (events.users, events.items)), shape).tocsr()
    matrix.data = np.sqrt(matrix.data) * rarity[matrix.indices]
    matrix.eliminate_zeros()
    norms = np.sqrt((matrix**2).sum(1))
    matrix.data /= norms.repeat(np.diff(matrix.indptr))
    return matrix.astype(np.float32)


@compiled
def _shares_of_peers(
    peers: Csr,
    starts: np.ndarray,
    items: np.ndarray,
    times: np.ndarray,
    recency: np.ndarray,
    now: np.ndarray,
    shortlists: np.ndarray,
    n_items: int,
) -> np.ndarray:
    peer_starts, peer_users, cosines = peers
    shares = np.zeros((3, len(shortlists), shortlists.shape[1]), np.float32)
    rank_of_item = np.full(n_items + 1, -1, np.int16)  # the last entry takes the padding of −1
    for user in range(len(shortlists)):
        if peer_starts[user] == peer_starts[user + 1]:
            continue
        for rank in range(shortlists.shape[1]):
            rank_of_item[shortlists[user, rank]] = rank
        # The nearest is the user's own past, if they were trained on.
        nearest = peer_starts[user] + cosines[peer_starts[user] : peer_starts[user + 1]].argmax()

        totals = np.full(3, 1e-4)
        for entry in range(peer_starts[user], peer_starts[user + 1]):
            end = starts[peer_users[entry] + 1]
            start = max(starts[peer_users[entry]], end - _MOST_ROWS_OF_A_PEER)
            if entry == nearest or start == end:
                continue
            weight = cosines[entry] ** 3 / np.sqrt(end - start)
            for row in range(start, end):
                weights = weight, weight * recency[row], weight * (times[row] > now[user])
                rank = rank_of_item[items[row]]
                for kind in range(3):
                    totals[kind] += weights[kind]
                    if rank >= 0:
                        shares[kind, user, rank] += weights[kind]

        for kind in range(3):
            shares[kind, user] /= totals[kind]
        for item in shortlists[user]:
            rank_of_item[item] = -1
    return shares
