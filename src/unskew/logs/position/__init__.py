"""Position bias in ranked impressions."""
