"""`bayes` and `als` on a log that no one process need hold: a large one, or one on a cluster."""
