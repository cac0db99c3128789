"""Logs of impressions: the slot, the request, and what another policy would earn."""
