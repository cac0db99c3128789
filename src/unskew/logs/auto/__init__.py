"""`auto` for logs: a blend of `bayes` and a few different methods."""
