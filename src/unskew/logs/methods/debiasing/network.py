"""The parameters of one head, and their priors."""

from collections.abc import Callable, Iterator
from copy import copy
from typing import Self

import torch
from torch import Tensor, nn

from unskew.logs.methods.debiasing.head_specs import HeadSpec
from unskew.logs.methods.debiasing.side_features import NO_FEATURES, SideFeatures
from unskew.nn.embedding import Embedding, SliceParameter
from unskew.nn.factorisation import Factorisation
from unskew.training.adam import ParameterGroup

# The rows of `HeadNetwork.label_effects`.
NEGATIVE, POSITIVE, UNLOGGED = range(3)

_ITEM_INIT_STD = 0.05
_PER_USER_PARAMETERS = "factorisation.users.table", "factorisation.users.offsets"
# The hidden layer's output weights are bounded, so its input weights have far to go.
_RATE_MULTIPLES = {"feature_hidden_weights": 4}


class HeadNetwork(nn.Module):
    """A logit for each pair: a matrix factorisation, an effect of the label, or the sum of both."""

    def __init__(
        self,
        spec: HeadSpec,
        shape: tuple[int, int],
        generator: torch.Generator,
        features: SideFeatures = NO_FEATURES,
        hidden: int = 0,
    ) -> None:
        super().__init__()
        self.spec = spec
        self.frozen = False

        self.factorisation: Factorisation | None = None
        if spec.rank is not None:
            n_users, n_items = shape
            # With the user factors at zero, the output starts at exactly `spec.initial_logit`.
            users = Embedding(n_users, spec.rank, generator, 0, features.users, hidden)
            items = Embedding(n_items, spec.rank, generator, _ITEM_INIT_STD, features.items, hidden)
            self.factorisation = Factorisation(users, items, spec.initial_logit)

        if spec.uses_label:
            self.label_offsets = nn.Parameter(torch.zeros(3, 1))
        if spec.uses_covariates:
            self.label_slopes = nn.Parameter(torch.zeros(3, 2))

    def freeze(self) -> None:
        """Stop training this head, which lets its logits be cached."""
        self.requires_grad_(False)
        self.frozen = True

    def label_effects(self, covariates: Callable[[], Tensor]) -> Tensor:
        """Return each label's effect on the logit: (3, pairs) with covariates, else (3, 1)."""
        effects: Tensor = self.label_offsets
        if self.factorisation is None:
            effects = effects + self.spec.initial_logit
        if self.spec.uses_covariates:
            # The first covariate is the constant, whose coefficients are the offsets.
            effects = effects + self.label_slopes @ covariates()[1:]
        return effects

    def block(self, users: slice, slice_parameter: SliceParameter) -> Self:
        """Return a view of this head for a range of users, whose gradients have only their rows."""
        if self.factorisation is None:
            return self
        view = copy(self)
        view._modules = {"factorisation": self.factorisation.block(users, slice_parameter)}
        return view

    def groups(self, per_user: bool) -> Iterator[ParameterGroup]:
        """Yield either the parameters that have a row for each user, or all the others."""
        for path, parameter in self.named_parameters():
            is_per_user = path in _PER_USER_PARAMETERS
            if parameter.numel() == 0 or is_per_user != per_user:
                continue
            name = path.rpartition(".")[2]
            rate_multiple = _RATE_MULTIPLES.get(name, 1)
            yield ParameterGroup([parameter], self._penalty(name), self.spec.n_rows, rate_multiple)

    def _penalty(self, name: str) -> float:
        if name in ("table", "feature_factors", "feature_hidden_weights"):
            return self.spec.penalty
        if name in ("offsets", "feature_offsets", "label_slopes"):
            return self.spec.offset_penalty
        if name in ("intercept", "label_offsets"):
            return self.spec.intercept_penalty
        # The hidden layer's weights and the gains on shared tables get a standard normal prior.
        return 1
