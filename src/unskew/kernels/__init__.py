"""Products whose cost follows the observed entries, with their gradients."""

from unskew.kernels.pattern import Entries, Pattern
from unskew.kernels.products import sampled_product, sampled_sum, sparse_product

__all__ = ["Entries", "Pattern", "sampled_product", "sampled_sum", "sparse_product"]
