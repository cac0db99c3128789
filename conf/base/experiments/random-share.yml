# How much random data is enough? From 40 to 10,000 of the simulator's 40,000 random rows train.
random-share:
  source:
    simulated: {confounding: 2}
  sweep: {key: split.random_train, values: [0.001, 0.01, 0.05, 0.25]}
  task: debiasing
  split: {validation: 0.05, test: 0.7}
  seeds: 3
  methods: [uniform, pooled, res-ips, res-ips-plus]
  metric: true_mse
