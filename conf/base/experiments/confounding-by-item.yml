# Confounding that grows with an item's popularity, which no weight by label alone can undo.
confounding-by-item:
  source:
    simulated: {confounding: 1, confounding_slope: 1, propensities: true}
  task: debiasing
  split: {validation: 0.05, test: 0.9}
  seeds: 3
  methods: [pooled, ips, dr, ips-naive-bayes, res-ips, res-dr, res-ips-plus, res-dr-plus]
  settings:
    ips-naive-bayes: {method: ips, propensity: naive-bayes}
  metric: true_mse
