"""Methods that estimate the probability of a positive label under random exposure.

To read a method, open its family in `recipes/`. `settings.py` has the settings of them all, and
`batch.py` defines what their losses read: the error, the propensity, the imputed label.

The other modules train any recipe. `learner.py` is where that starts.
"""
