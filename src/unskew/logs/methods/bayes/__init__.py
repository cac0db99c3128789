"""`bayes`: a Bayesian factorisation for ratings and for debiasing. docs/bayes.md has the model."""
