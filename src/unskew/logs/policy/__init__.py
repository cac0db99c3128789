"""Off-policy evaluation, behind `unskew value`."""
