"""Scores from a user's history, so that new rows and anonymous sessions need no refit."""
