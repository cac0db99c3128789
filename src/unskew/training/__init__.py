"""The training loop and its optimiser, the search for settings, and devices and workers."""
