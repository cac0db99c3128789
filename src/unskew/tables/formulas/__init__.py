"""Model formulas in Wilkinson notation. They are parsed and interpreted, and never run as code."""
