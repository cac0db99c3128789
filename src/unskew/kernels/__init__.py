"""Products whose cost follows the observed entries, with their gradients."""

from unskew.kernels.pattern import Pattern
from unskew.kernels.products import sampled_product, sampled_sum, sparse_product

__all__ = ["Pattern", "sampled_product", "sampled_sum", "sparse_product"]
