"""Retraining on a log: its row keys, its checks of ids, and its drift."""
