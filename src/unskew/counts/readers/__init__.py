"""Count matrices, in the forms in which single-cell analysts keep them."""
