"""The side information that heads get beyond ids: features, and a user's logged history."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from unskew.kernels import Entries, Pattern
from unskew.logs.data.features import Features
from unskew.logs.data.vocabulary import Vocabulary
from unskew.logs.methods.debiasing.settings import NormalisedRecipeSettings, RecipeSettings
from unskew.logs.methods.problem import LogProblem
from unskew.nn.sparsity_norm import SparsityNorm


class SideFeatures(NamedTuple):
    """A sparse row of features for each user and for each item, where there are any."""

    users: Entries | None = None
    items: Entries | None = None


NO_FEATURES = SideFeatures()


def side_features(
    problem: LogProblem, settings: RecipeSettings
) -> tuple[SideFeatures, SideFeatures]:
    """Return the features for the outcome head, and those for the other heads.

    Only the outcome gets the history, which would give the propensity head its own target.
    """
    scale = settings.feature_scale
    user_matrix = _scaled_features(problem.context.user_features, problem.users, scale)
    item_matrix = _scaled_features(problem.context.item_features, problem.items, scale)
    features = SideFeatures(
        users=_stack([user_matrix], problem.device), items=_stack([item_matrix], problem.device)
    )
    if not isinstance(settings, NormalisedRecipeSettings):
        return features, features

    history = scale * _normalised_history(problem, settings.k)
    with_history = SideFeatures(_stack([user_matrix, history], problem.device), features.items)
    return with_history, features


def _scaled_features(features: Features | None, ids: Vocabulary, scale: float) -> sparse.csr_array:
    """Scale features so that an average row's norm is `scale`. An id's one-hot row has norm 1."""
    if not features or not scale:
        return sparse.csr_array((len(ids), 0))
    matrix = features.matrix(ids)
    mean_squared_norm = np.square(matrix.data).sum() / len(ids)
    if mean_squared_norm == 0:
        return matrix * scale
    return matrix * (scale / math.sqrt(mean_squared_norm))


def _normalised_history(problem: LogProblem, k: float | None) -> sparse.csr_array:
    """Return each user's logged items under Sparsity Normalization, as users × items.

    By default, a user who has the mean count gets a row of norm 1.
    """
    mean_count = problem.profile.users.mean
    seen = problem.seen[:-1]  # the last row is for unknown users
    users, items = seen.nonzero()
    pattern, _ = Pattern.of(users, items, problem.shape, torch.device("cpu"))
    norm = SparsityNorm(k or mean_count)
    values = norm(torch.ones(len(pattern)), pattern) / math.sqrt(mean_count)
    return sparse.csr_array((values.numpy(), seen.indices, seen.indptr), problem.shape)


def _stack(matrices: Sequence[sparse.csr_array], device: torch.device) -> Entries | None:
    """Join matrices side by side on the device, or return None if they have no entries."""
    matrix = sparse.hstack(matrices, "coo")
    if not matrix.nnz:
        return None
    pattern, order = Pattern.of(matrix.row, matrix.col, matrix.shape, device)
    return Entries(pattern, torch.tensor(matrix.data[order], dtype=torch.float32).to(device))
