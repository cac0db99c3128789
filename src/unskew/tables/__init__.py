"""Tables, series and densities. The doors are `reader` and `task`."""
