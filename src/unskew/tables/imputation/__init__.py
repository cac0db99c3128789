"""Single and multiple imputation of a table."""
