"""Differentiable sparse matrix products, whose cost is linear in the observed entries."""

from unskew.kernels.pattern import Entries, Pattern
from unskew.kernels.products import sampled_product, sampled_sum, sparse_product

__all__ = ["Entries", "Pattern", "sampled_product", "sampled_sum", "sparse_product"]
