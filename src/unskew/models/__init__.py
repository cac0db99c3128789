"""The fitted model, its storage, and a subpackage for each family of methods."""
