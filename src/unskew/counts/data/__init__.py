"""Count matrices, their scale and their splits."""
