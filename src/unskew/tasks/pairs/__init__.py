"""The debiasing and rating tasks."""
