"""Logs of users and items: the debiasing and rating tasks. The doors are `reader` and `task`."""
