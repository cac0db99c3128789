"""Conclusions that survive a table's gaps: multiple imputation, pooling and sensitivity."""
