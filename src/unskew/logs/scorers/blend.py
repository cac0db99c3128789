"""The scorer of `auto` for labels: a weighted mean of other scorers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from unskew.core import storage
from unskew.core.model import Stored
from unskew.logs import scorers
from unskew.logs.scorers.base import CalibratableScorer, Ranker, Scorer

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, eq=False)
class WeightedScorer:
    """A member of a blend."""

    scorer: CalibratableScorer
    weight: float
    users: np.ndarray
    """The member's position for each of the blend's users, followed by UNKNOWN."""
    items: np.ndarray
    """The same for items."""

    def __call__(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Score pairs that are given in the blend's positions. The weight is not applied."""
        return self.scorer(self.users[users], self.items[items])


@dataclass(frozen=True, eq=False)
class BlendedScorer(Scorer):
    """A weighted mean of scorers, in the positions of the first.

    Ids that are known only by their features are scored by the first member alone, unless
    another reads a given score.
    """

    members: Sequence[WeightedScorer]
    trained: Sequence[int]
    """The numbers of users and of items that have training rows. They come first."""

    @property
    def leading(self) -> Scorer:
        return self.members[0].scorer

    @property
    def reads_given(self) -> bool:
        return any(member.scorer.reads_given for member in self.members)

    def with_given(self, given: np.ndarray | None) -> Self:
        members = [
            replace(member, scorer=member.scorer.with_given(given)) for member in self.members
        ]
        return replace(self, members=members)

    def __call__(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        by_member = [member(users, items) for member in self.members]
        mean = sum(
            member.weight * scores for member, scores in zip(self.members, by_member, strict=True)
        )
        is_cold = (users >= self.trained[0]) | (items >= self.trained[1])
        blended = np.where(is_cold & (not self.reads_given), by_member[0], mean)
        # Rounding must not carry a mean of scores past the highest or the lowest of them.
        return blended.clip(np.min(by_member, 0), np.max(by_member, 0))

    def ranker(self, items: np.ndarray) -> Ranker:
        import torch

        grids = [member.scorer.grid_scorer(member.items[items]) for member in self.members]
        is_cold_item = torch.from_numpy(items >= self.trained[1])

        def rank(users: np.ndarray, buffer: "Tensor") -> "Tensor":
            leading_scores = grids[0](users, buffer).clone()
            mean = self.members[0].weight * leading_scores
            for member, grid in zip(self.members[1:], grids[1:], strict=True):
                mean.add_(grid(member.users[users], buffer), alpha=member.weight)
            is_cold = torch.from_numpy(users >= self.trained[0])[:, None] | is_cold_item
            return torch.where(is_cold, leading_scores, mean, out=buffer)

        return rank

    def stored(self) -> Stored:
        members: list[dict[str, Any]] = []
        arrays: dict[str, np.ndarray] = {}
        for index, member in enumerate(self.members):
            member_metadata, member_arrays = member.scorer.stored()
            members.append(member_metadata | {"weight": member.weight})
            arrays |= storage.prefix_group(str(index), member_arrays)
            arrays[f"users.{index}"] = member.users
            arrays[f"items.{index}"] = member.items
        return {"scorer": "blend", "members": members, "trained": self.trained}, arrays


def restored(metadata: Mapping[str, Any], arrays: dict[str, np.ndarray]) -> BlendedScorer:
    members = []
    for index, member_metadata in enumerate(metadata["members"]):
        scorer = scorers.restored(member_metadata, storage.select_group(str(index), arrays))
        assert isinstance(scorer, CalibratableScorer)
        member = WeightedScorer(
            scorer=scorer,
            weight=member_metadata["weight"],
            users=arrays[f"users.{index}"],
            items=arrays[f"items.{index}"],
        )
        members.append(member)
    return BlendedScorer(members, metadata["trained"])
