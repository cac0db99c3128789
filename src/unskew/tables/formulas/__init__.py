"""A formula is data: it is parsed, and computed from a short list of functions."""
