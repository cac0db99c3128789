"""Multivariate imputation by chained equations (van Buuren and Groothuis-Oudshoorn, 2011).

`draws.run_chains` builds one `ImputationModel`, and runs a `Chain` for each imputation. A chain
imputes numbers by predictive mean matching (`pmm`) and categories by logistic regression, under
parameters from `posteriors`. A covariate that enters the analysis nonlinearly is imputed by
`smcfcs`. `shifts` holds the delta adjustments for values that are missing not at random.
"""
