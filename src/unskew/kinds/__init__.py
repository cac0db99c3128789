"""The only package that names the kinds of data. All above it ask a Reader or a Task."""
