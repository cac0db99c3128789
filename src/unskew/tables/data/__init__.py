"""Panels, their splits and their simulator."""
