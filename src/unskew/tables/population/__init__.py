"""Inference from a biased table to its population, and the test of it on a random sample."""
