"""Measure scores and lists, a model's or an external program's."""
