"""Users' own logs, and published ones."""
