"""The results of `value`, `estimate` and `impute`, and their options. Imports no torch."""
