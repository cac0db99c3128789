"""One head's parameters."""

from collections.abc import Callable, Iterator
from copy import copy
from typing import Self

import torch
from torch import Tensor, nn

from unskew.kernels import Entries
from unskew.logs.methods.debiasing.head_specs import HeadForm
from unskew.nn.embedding import Embedding
from unskew.nn.factorisation import Factorisation
from unskew.training.adam import Group

_INITIAL_SPREAD = 0.05
_PACES = {"hidden_map": 4}
"""A tower's output weights are bounded, so its input weights have far to go."""


class HeadNetwork(nn.Module):
    """A factorisation of users and items, an effect for each label, or the sum of both."""

    def __init__(
        self,
        form: HeadForm,
        shape: tuple[int, int],
        generator: torch.Generator,
        descriptors: tuple[Entries | None, Entries | None] = (None, None),
        hidden: int = 0,
    ) -> None:
        super().__init__()
        self.form, self.frozen = form, False
        self.ids: Factorisation | None = None
        if form.rank is not None:
            # With one side at zero the output starts at exactly `start`, and a residual at zero.
            users = Embedding(shape[0], form.rank, generator, 0, descriptors[0], hidden)
            items = Embedding(
                shape[1], form.rank, generator, _INITIAL_SPREAD, descriptors[1], hidden
            )
            self.ids = Factorisation(users, items, form.start)
        # The rows are for a negative, a positive and a pair that is not logged.
        if form.sees_label:
            self.by_label = nn.Parameter(torch.zeros(3, 1))
        if form.sees_covariates:
            self.slopes = nn.Parameter(torch.zeros(3, 2))

    def label_effects(self, covariates: Callable[[], Tensor]) -> Tensor:
        effects = self.by_label if self.ids else self.by_label + self.form.start
        return effects + self.slopes @ covariates()[1:] if self.form.sees_covariates else effects

    def block(self, users: slice, cut: Callable[[nn.Parameter], nn.Parameter]) -> Self:
        """The same head, in the same memory, for a run of users. Their gradients stay small."""
        if self.ids is None:
            return self
        part, ids = copy(self), copy(self.ids)
        ids._modules = ids._modules | {"users": self.ids.users.block(users, cut)}
        part._modules = {"ids": ids}
        return part

    def groups(self, per_user: bool) -> Iterator[Group]:
        """Either the parameters that have a row for each user, or all the others."""
        form = self.form
        penalties = {
            **dict.fromkeys(("table", "factor_map", "hidden_map"), form.penalty),
            **dict.fromkeys(("offsets", "offset_map", "slopes"), form.offset_penalty),
            **dict.fromkeys(("level", "by_label"), form.level_penalty),
            **dict.fromkeys(("into_tower", "bias", "out_of_tower", "gains"), 1),
        }
        for name, parameter in self.named_parameters():
            if parameter.numel() and per_user == (name in ("ids.users.table", "ids.users.offsets")):
                role = name.rpartition(".")[2]
                yield Group([parameter], penalties[role], form.rows, _PACES.get(role, 1))
