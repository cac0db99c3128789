"""Count matrices of cells and genes. The entry points are `reader` and `task`."""
