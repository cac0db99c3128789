"""What is asked of a fitted recommender besides scores: lists, similar items and vectors."""
