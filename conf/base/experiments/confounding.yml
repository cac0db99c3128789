# From no hidden confounding to strong, the same for every pair. The log records its true nominal
# propensities. This tests the papers' claims, so methods are uncalibrated, as they are there.
confounding:
  source:
    simulated: {propensities: true}
  sweep: {key: source.simulated.confounding, values: [0, 1, 2]}
  task: debiasing
  split: {validation: 0.05, test: 0.9}
  seeds: 1
  methods: [naive, pooled, ips, dr, ips-naive-bayes, res-ips, res-dr, res-ips-plus, auto]
  settings:
    all: {calibrate: false}
    ips-naive-bayes: {method: ips, propensity: naive-bayes}
  metric: true_mse
