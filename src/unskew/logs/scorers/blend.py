"""The scorer of `auto`: a weighted mean of other scorers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from unskew.core import storage
from unskew.core.model import Stored
from unskew.logs import scorers
from unskew.logs.scorers.base import Adjustable, Ranker, Scorer

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, eq=False)
class WeightedScorer:
    scorer: Adjustable
    weight: float
    users: np.ndarray
    """Its own position for each of the blend's users, and then UNKNOWN."""
    items: np.ndarray


@dataclass(frozen=True, eq=False)
class BlendedScorer(Scorer):
    """The first member has the blend's own positions, and alone scores ids known by features."""

    members: Sequence[WeightedScorer]
    trained: Sequence[int]
    """How many users and items come before those."""

    @property
    def leading(self) -> Scorer:
        return self.members[0].scorer

    def __call__(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        scores = [m.scorer(m.users[users], m.items[items]) for m in self.members]
        blended = sum(m.weight * own for m, own in zip(self.members, scores, strict=True))
        described = (users >= self.trained[0]) | (items >= self.trained[1])
        # Rounding must not carry a mean of scores past the highest or the lowest of them.
        return np.where(described, scores[0], blended).clip(np.min(scores, 0), np.max(scores, 0))

    def ranker(self, items: np.ndarray) -> Ranker:
        import torch

        grids = [member.scorer.grid(member.items[items]) for member in self.members]
        described = torch.from_numpy(items >= self.trained[1])

        def rank(users: np.ndarray, buffer: "Tensor") -> "Tensor":
            first = grids[0](users, buffer).clone()
            total = self.members[0].weight * first
            for member, grid in zip(self.members[1:], grids[1:], strict=True):
                total.add_(grid(member.users[users], buffer), alpha=member.weight)
            alone = torch.from_numpy(users >= self.trained[0])[:, None] | described
            return torch.where(alone, first, total, out=buffer)

        return rank

    def stored(self) -> Stored:
        metadata: list[dict[str, Any]] = []
        arrays: dict[str, np.ndarray] = {}
        for n, member in enumerate(self.members):
            own, weights = member.scorer.stored()
            metadata.append(own | {"weight": member.weight})
            arrays |= storage.grouped(str(n), weights)
            arrays |= {f"users.{n}": member.users, f"items.{n}": member.items}
        return {"scorer": "blend", "members": metadata, "trained": self.trained}, arrays


def restored(metadata: Mapping[str, Any], arrays: dict[str, np.ndarray]) -> BlendedScorer:
    members = []
    for n, own in enumerate(metadata["members"]):
        scorer = scorers.restored(own, storage.under(str(n), arrays))
        assert isinstance(scorer, Adjustable)
        members.append(
            WeightedScorer(scorer, own["weight"], arrays[f"users.{n}"], arrays[f"items.{n}"])
        )
    return BlendedScorer(members, metadata["trained"])
