"""Methods that estimate every modelled gene of a cell from the values that the cell has."""
