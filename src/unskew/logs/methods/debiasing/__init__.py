"""Methods that estimate the chance of a positive under random exposure."""
