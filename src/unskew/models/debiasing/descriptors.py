"""What a head may know of users and items beyond their ids: features, and the logged history."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse

from unskew.data.features import Features
from unskew.data.vocabulary import Vocabulary
from unskew.kernels import Pattern
from unskew.models.problem import Problem
from unskew.nn.embedding import Descriptors
from unskew.nn.sparsity_norm import SparsityNorm


def feature_columns(features: Features | None, ids: Vocabulary, scale: float) -> sparse.csr_array:
    """Scaled so that an average row's length is `scale`, where an id's own one-hot has length 1."""
    if not (features and scale):
        return sparse.csr_array((len(ids), 0))
    matrix = features.matrix(ids)
    return matrix * (scale / math.sqrt(np.square(matrix.data).sum() / len(ids) or 1))


def history_columns(problem: Problem, k: float | None) -> sparse.csr_array:
    """Each user's logged items under Sparsity Normalization. At the mean count, its length is 1."""
    mean, seen = problem.profile.users.mean, problem.seen[:-1]
    users, items = seen.nonzero()
    pattern, _ = Pattern.of(users, items, problem.shape, torch.device("cpu"))
    values = SparsityNorm(k or mean)(torch.ones(len(pattern)), pattern) / math.sqrt(mean)
    return sparse.csr_array((values.numpy(), seen.indices, seen.indptr), problem.shape)


def descriptors(columns: Sequence[sparse.csr_array], device: torch.device) -> Descriptors | None:
    matrix = sparse.hstack(columns, "coo")
    if not matrix.nnz:
        return None
    pattern, order = Pattern.of(matrix.row, matrix.col, matrix.shape, device)
    return Descriptors(pattern, torch.tensor(matrix.data[order], dtype=torch.float32).to(device))
