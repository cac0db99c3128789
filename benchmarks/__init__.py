"""Speed and memory, each as a ratio or a peak within one run. Start with `make bench`."""
