"""Methods for tables, series and densities."""
