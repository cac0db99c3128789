"""Interactions, their splits and their simulator."""
