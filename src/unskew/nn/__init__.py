"""PyTorch layers: Sparsity Normalization, embeddings and matrix factorisation."""

from unskew.nn.sparsity_norm import SparsityDropout, SparsityNorm

__all__ = ["SparsityDropout", "SparsityNorm"]
