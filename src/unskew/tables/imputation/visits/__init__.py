"""Repeated visits, in a table with a row for each.

`finding` decides which column names the visit. `schedule` gives every person a row at every visit.
`wide` lays those side by side, so that the chains impute each visit from the person's others.
`reference` moves the values after dropout to a reference arm.
"""
