"""Experiment files: where the data comes from, what is trained on it, and how it is judged."""
