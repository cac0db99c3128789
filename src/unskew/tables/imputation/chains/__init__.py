"""Multivariate imputation by chained equations (van Buuren and Groothuis-Oudshoorn, 2011).

`imputations.run_chains` runs a `Chain` of one `ImputationModel` for each draw. A chain imputes
numbers by predictive mean matching (`pmm`) and categories by logistic regression, under parameters
from `posteriors`. A Poisson outcome is imputed by `counts`, a value beyond a limit by `censoring`,
and a covariate that enters the analysis nonlinearly by `smcfcs`. `shifts` holds the delta
adjustments for values that are missing not at random.
"""
