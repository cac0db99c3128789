"""PyTorch layers and losses: Sparsity Normalization, and Res-IPS and Res-DR for any network."""

from unskew.nn.residual_losses import Logits, ResDRLoss, ResIPSLoss
from unskew.nn.sparsity_norm import SparsityDropout, SparsityNorm

__all__ = ["Logits", "ResDRLoss", "ResIPSLoss", "SparsityDropout", "SparsityNorm"]
