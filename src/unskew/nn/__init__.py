"""Layers."""

from unskew.nn.sparsity_norm import SparsityDropout, SparsityNorm

__all__ = ["SparsityDropout", "SparsityNorm"]
