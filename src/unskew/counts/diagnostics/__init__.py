"""What an analyst needs to see before trusting imputed counts."""
