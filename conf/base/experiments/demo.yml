# A simulated log with a hidden confounder. It needs no download, and the truth is known.
demo:
  source:
    simulated: {users: 943, items: 1682, density: 0.05, confounding: 2, random_rows: 40000}
  task: debiasing
  split: {validation: 0.05, test: 0.9, logged_test: 0.1}
  seeds: [0]
  methods: [naive, uniform, pooled, ips, dr, res-ips, res-dr, res-ips-plus, auto]
  # The slower methods keep the values at which their searches start, to save two minutes.
  # If you change the data, delete these lines to search.
  settings:
    res-ips: {penalty: 4.18, offset_penalty: 0.7, weights: {uniform: 0.1}}
    res-dr: {penalty: 4.18, offset_penalty: 0.7, weights: {uniform: 0.1}}
    res-ips-plus: {penalty: 4.18, offset_penalty: 0.7}
  metric: log_loss
  device: auto
