"""Diagnostics: a model's sparsity bias, a log's propensities and its random sample."""
