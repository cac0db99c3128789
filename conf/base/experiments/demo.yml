# A simulated log with a hidden confounder. It needs no download, and the truth is known.
demo:
  source:
    simulated: {users: 943, items: 1682, density: 0.05, confounding: 2, random_rows: 40000}
  task: debiasing
  split: {validation: 0.05, test: 0.9, logged_test: 0.1}
  seeds: [0]
  methods: [naive, uniform, pooled, ips, dr, res-ips, res-dr, res-ips-plus, auto]
  # What the search chooses on these validation rows, written out to save a minute.
  # If you change the data, delete these lines to search again.
  settings:
    res-ips: {penalty: 11.5, offset_penalty: 11.2, weights: {uniform: 0.9}}
    res-dr: {penalty: 16.1, offset_penalty: 44.8, weights: {uniform: 2.7}}
    res-ips-plus: {penalty: 4.18, offset_penalty: 0.7}
  metric: log_loss
  device: auto
  retrain: {gate: 0.025}  # half of the random rows that neither test nor validate
