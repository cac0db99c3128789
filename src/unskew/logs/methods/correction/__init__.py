"""`given` and `corrected`: methods that learn from the random sample what the log cannot say."""
