# A simulated log with a hidden confounder. It needs no download, and the truth is known.
demo:
  source:
    simulated: {users: 943, items: 1682, density: 0.05, confounding: 2, random_rows: 40000}
  task: debiasing
  split: {validation: 0.05, test: 0.9, logged_test: 0.1}
  seeds: [0]
  methods: [naive, uniform, pooled, ips, dr, res-ips, res-dr]
  metric: log_loss
  device: auto
