"""Bayesian matrix factorisation by Gibbs sampling. `learner` states the model."""
