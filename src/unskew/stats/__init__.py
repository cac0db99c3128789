"""Metrics, their intervals, and the verdict."""
