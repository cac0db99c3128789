"""Carry out a fit plan: fitters, ensembles, and the assembly of the model."""
