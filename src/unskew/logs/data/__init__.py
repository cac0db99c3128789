"""A log in memory or in shards: its rows, ids, features and splits."""
