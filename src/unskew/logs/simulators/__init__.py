"""Simulated logs whose true probabilities are known."""
