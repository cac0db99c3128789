"""Regression on multiply imputed tables, behind `unskew estimate`."""
