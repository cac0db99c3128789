"""Top-N methods, which rank the whole catalogue from implicit feedback."""
