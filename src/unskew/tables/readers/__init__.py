"""Users' own tables and events, and published ones."""
