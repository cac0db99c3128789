"""Methods that predict a rating."""
