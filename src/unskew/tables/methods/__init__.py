"""The methods for tables, series and densities."""
