"""What a comparison on a table or a series rests on, besides its metrics."""
