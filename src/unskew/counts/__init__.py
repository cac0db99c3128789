"""Count matrices of cells and genes. The doors are `reader` and `task`."""
