"""Top-N lists over the whole catalogue: what a user will pick next, given what they picked."""
