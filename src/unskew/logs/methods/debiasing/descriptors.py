"""What a head may know of users and items beyond their ids: features, and the logged history."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import torch
from scipy import sparse

from unskew.kernels import Entries, Pattern
from unskew.logs.data.features import Features
from unskew.logs.data.vocabulary import Vocabulary
from unskew.logs.methods.debiasing.settings import NormalisedRecipeSettings, RecipeSettings
from unskew.logs.methods.problem import LogProblem
from unskew.nn.sparsity_norm import SparsityNorm

_Sides: TypeAlias = tuple[Entries | None, Entries | None]


def described(problem: LogProblem, settings: RecipeSettings) -> tuple[_Sides, _Sides]:
    """The users' and the items' descriptors for the other heads, and then for the outcome.

    Only the outcome sees the history: the propensity head would read its answer there.
    """
    context, scale, device = problem.context, settings.feature_scale, problem.device
    users = [_features(context.user_features, problem.users, scale)]
    items = _descriptors([_features(context.item_features, problem.items, scale)], device)
    plain = _descriptors(users, device), items
    if not isinstance(settings, NormalisedRecipeSettings):
        return plain, plain
    return plain, (_descriptors([*users, scale * _history(problem, settings.k)], device), items)


def _features(features: Features | None, ids: Vocabulary, scale: float) -> sparse.csr_array:
    """Scaled so that an average row's length is `scale`, where an id's own one-hot has length 1."""
    if not (features and scale):
        return sparse.csr_array((len(ids), 0))
    matrix = features.matrix(ids)
    return matrix * (scale / math.sqrt(np.square(matrix.data).sum() / len(ids) or 1))


def _history(problem: LogProblem, k: float | None) -> sparse.csr_array:
    """Each user's logged items under Sparsity Normalization. At the mean count, its length is 1."""
    mean, seen = problem.profile.users.mean, problem.seen[:-1]
    users, items = seen.nonzero()
    pattern, _ = Pattern.of(users, items, problem.shape, torch.device("cpu"))
    values = SparsityNorm(k or mean)(torch.ones(len(pattern)), pattern) / math.sqrt(mean)
    return sparse.csr_array((values.numpy(), seen.indices, seen.indptr), problem.shape)


def _descriptors(columns: Sequence[sparse.csr_array], device: torch.device) -> Entries | None:
    matrix = sparse.hstack(columns, "coo")
    if not matrix.nnz:
        return None
    pattern, order = Pattern.of(matrix.row, matrix.col, matrix.shape, device)
    return Entries(pattern, torch.tensor(matrix.data[order], dtype=torch.float32).to(device))
