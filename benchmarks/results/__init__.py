"""docs/results.md, from tracked runs."""
