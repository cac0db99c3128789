"""Update rules: one full-batch step of a phase, computed block by block."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
from torch import Tensor

from unskew.logs.methods.debiasing.batch import Batch, Head
from unskew.logs.methods.debiasing.heads import Heads
from unskew.logs.methods.debiasing.term import Term, heads_trained_by
from unskew.training.adam import Adam, ParameterGroup, gradients_of

# Full batches carry little noise, so short memories converge soonest.
_BETAS = 0.7, 0.9

_Objective: TypeAlias = Callable[[int], Tensor]
"""Returns the loss to lower for the block of the given index."""


class Descent:
    """A step of Adam that lowers the weighted sum of the terms.

    A block's user parameters are updated as soon as the block is done, and all other parameters
    once every block is. That equals one step on everything, but no gradient is ever held for all
    users at once.
    """

    def __init__(self, weights: Mapping[Term, float], heads: Heads, seed: int) -> None:
        self._weights = weights
        self._heads = heads
        self._rng = np.random.default_rng(seed)
        self._trained = heads_trained_by(weights)
        self._block_indices = range(len(heads.blocks))

        self._shared_optimiser = Adam(heads.groups(self._trained), _BETAS)
        self._user_optimisers = [
            Adam(heads.groups(self._trained, index), _BETAS) for index in self._block_indices
        ]
        # Each term's most recent sums, by block.
        self._latest_sums: dict[str, dict[int, Tensor]] = {term.name: {} for term in weights}

    def __call__(self, rate: float) -> dict[str, Tensor]:
        """Take a step at this learning rate, and return each term's loss."""
        n_items = len(self._heads.blocks[0].popularity)
        objective = self._objective(item_shift=int(self._rng.integers(n_items)))

        shared_gradients: Sequence[Tensor] = []
        for index, user_optimiser in enumerate(self._user_optimisers):
            parameters = user_optimiser.parameters + self._shared_optimiser.parameters
            n_user_parameters = len(user_optimiser.parameters)
            gradients = gradients_of(objective(index), parameters)
            user_optimiser.update(gradients[:n_user_parameters], rate)

            # Rebinding the name frees the users' gradients before the next block's are computed.
            gradients = gradients[n_user_parameters:]
            if shared_gradients:
                shared_gradients = [a + b for a, b in zip(shared_gradients, gradients, strict=True)]
            else:
                shared_gradients = gradients
        self._shared_optimiser.update(shared_gradients, rate)

        losses = {}
        for term in self._weights:
            block_sums = list(self._latest_sums[term.name].values())
            losses[term.name] = term.of_total(_sum(block_sums))
        return losses

    def _objective(self, item_shift: int) -> _Objective:
        def block_loss(index: int) -> Tensor:
            batch = self._heads.batch(index, self._trained, item_shift)
            return self._loss(self._weights, batch, index)

        return block_loss

    def _loss(self, weights: Mapping[Term, float], batch: Batch, index: int) -> Tensor:
        """Add up the terms, each from this block's sums and the latest sums of all other blocks."""
        losses = []
        for term, weight in weights.items():
            block_sums = term(batch)
            latest_sums = self._latest_sums[term.name]
            latest_sums[index] = block_sums.detach()
            other_sums = [sums for block, sums in latest_sums.items() if block != index]
            losses.append(weight * term.of_total(_sum([block_sums, *other_sums])))
        return _sum(losses)


class Ascent(Descent):
    """An adversary's step, which raises the terms. They must bound how far it can go."""

    def _objective(self, item_shift: int) -> _Objective:
        block_loss = super()._objective(item_shift)
        return lambda index: -block_loss(index)


class LookAhead(Descent):
    """A meta-learning step: move the heads so that a step of the outcome would lower L_U.

    Let θ be the outcome's parameters, φ those of the trained heads, and L the weighted terms.
    After a trial step θ' = θ − η ∇L(θ, φ), the gradient of L_U(θ') for φ is that of
    −η ∇L(θ, φ) · ∇L_U(θ'), in which the second factor is held constant.
    """

    def _objective(self, item_shift: int) -> _Objective:
        all_heads = [Head.OUTCOME, *self._trained]
        weights = {term.training(*all_heads): weight for term, weight in self._weights.items()}
        direction = self._direction_after_trial_step(weights, item_shift)

        def negative_alignment(index: int) -> Tensor:
            loss = self._loss(weights, self._heads.batch(index, all_heads, item_shift), index)
            gradients = self._outcome_gradients(loss, index, differentiable=True)
            products = [
                (gradient * direction[parameter]).sum() for parameter, gradient in gradients.items()
            ]
            return -_sum(products)

        return negative_alignment

    def _direction_after_trial_step(
        self, weights: Mapping[Term, float], item_shift: int
    ) -> dict[Tensor, Tensor]:
        """Return η ∇L_U(θ') for each of the outcome's parameters, and leave θ as it was."""
        groups, step_sizes = self._outcome_step_sizes()

        def scaled_gradients(block_loss: Callable[[Batch, int], Tensor]) -> dict[Tensor, Tensor]:
            by_block: dict[Tensor, list[Tensor]] = {parameter: [] for parameter in groups}
            for index in self._block_indices:
                batch = self._heads.batch(index, [Head.OUTCOME], item_shift)
                gradients = self._outcome_gradients(block_loss(batch, index), index)
                for parameter, gradient in gradients.items():
                    by_block[parameter].append(gradient)
            return {p: step_sizes[p] * _sum(gradients) for p, gradients in by_block.items()}

        trial_step = scaled_gradients(lambda batch, index: self._loss(weights, batch, index))
        saved = {parameter: parameter.detach().clone() for parameter in groups}
        for parameter, group in groups.items():
            decay = step_sizes[parameter] * group.penalty / group.n_rows
            parameter.data.mul_(1 - decay).sub_(trial_step[parameter])

        direction = scaled_gradients(lambda batch, _: batch.random.mean(batch.random.error))
        for parameter, values in saved.items():
            parameter.data.copy_(values)
        return direction

    def _outcome_step_sizes(self) -> tuple[dict[Tensor, ParameterGroup], dict[Tensor, float]]:
        """Return the group and the trial step's size η for each of the outcome's parameters."""
        groups = {}
        step_sizes = {}
        n_users = self._heads.blocks[-1].users.stop
        for index in self._block_indices:
            for group in self._heads.groups([Head.OUTCOME], index):
                (parameter,) = group.parameters
                groups[parameter] = group
                step_sizes[parameter] = _step_size(group, n_users)
        for group in self._heads.groups([Head.OUTCOME]):
            (parameter,) = group.parameters
            groups[parameter] = group
            step_sizes[parameter] = _step_size(group, parameter.shape[:1].numel())  # 1 for a scalar
        return groups, step_sizes

    def _outcome_gradients(
        self, loss: Tensor, index: int, differentiable: bool = False
    ) -> dict[Tensor, Tensor]:
        """Return the gradient for each outcome parameter that block `index` uses."""
        groups = self._heads.groups([Head.OUTCOME], index) + self._heads.groups([Head.OUTCOME])
        parameters = [group.parameters[0] for group in groups]
        return dict(zip(parameters, gradients_of(loss, parameters, differentiable), strict=True))


def _step_size(group: ParameterGroup, n_ids: int) -> float:
    """Approximate Newton's step: each id's row has its share of the loss, at a curvature of 1/4."""
    return group.n_rows / (group.penalty + group.n_rows / (4 * n_ids))


def _sum(tensors: Sequence[Tensor]) -> Tensor:
    """Add tensors, without the extra operation that starting from zero would cost."""
    return sum(tensors[1:], tensors[0])
