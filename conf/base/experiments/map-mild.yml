# Where each family of methods gains, when confounding varies a little between items and users.
# The sweep leaves 400, 2,000 and 10,000 random rows to train and validate on.
map-mild:
  source:
    simulated:
      users: 400
      items: 400
      density: 0.1
      repeat_labels: false
      confounding: 1
      confounding_slope: 0.5
      confounding_by_item: 0.5
      confounding_by_user: 0.5
  sweep: {key: source.simulated.random_rows, values: [2000, 10000, 50000]}
  task: debiasing
  split: {validation: 0.1, test: 0.8}
  seeds: 1
  methods: [naive, pooled, ips, escm2-ips, res-ips, res-ips-plus, auto]
  metric: true_mse
