"""What the debiasing and rating methods share: they all score pairs of a user and an item."""
