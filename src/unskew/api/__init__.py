"""The Python form of the commands. Users import these from `unskew`."""
