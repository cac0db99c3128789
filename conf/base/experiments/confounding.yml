# From no hidden confounding to strong. The log records its true nominal propensities.
# The `-fitted` variants ignore them.
confounding:
  source:
    simulated: {propensities: true}
  sweep: {key: source.simulated.confounding, values: [0, 1, 2]}
  task: debiasing
  split: {validation: 0.05, test: 0.9}
  seeds: 3
  methods: [pooled, ips, dr, ips-naive-bayes, res-ips, res-dr, res-ips-plus, res-dr-plus,
    res-ips-plus-fitted, res-dr-plus-fitted, bayes, auto]
  settings:
    ips-naive-bayes: {method: ips, propensity: naive-bayes}
    res-ips-plus-fitted: {method: res-ips-plus, propensity: factorised}
    res-dr-plus-fitted: {method: res-dr-plus, propensity: factorised}
  metric: true_mse
