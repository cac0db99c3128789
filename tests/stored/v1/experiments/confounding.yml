# From no hidden confounding to strong. `ips` and `dr` get the true nominal propensities.
confounding:
  source:
    simulated: {propensities: true}
  sweep: {key: source.simulated.confounding, values: [0, 1, 2]}
  task: debiasing
  split: {validation: 0.05, test: 0.9}
  seeds: 3
  methods: [pooled, ips, dr, ips-naive-bayes, res-ips, res-dr, res-ips-plus, res-dr-plus]
  settings:
    ips-naive-bayes: {method: ips, propensity: naive-bayes}
  metric: true_mse
