"""Diagnostics of a data set: its propensities and its random sample."""
