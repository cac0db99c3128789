"""The table, series and density tasks."""
