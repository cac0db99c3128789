"""Tables, time series and densities. The rest of unskew enters through `reader` and `task`."""
