# The full matrices, which you supply: `unskew fetch kuairec` says how.
kuairec:
  source: {published: kuairec, positive: ">=2"}
  task: debiasing
  split: {validation: 0.05, test: 0.9}
  seeds: 1
  methods: [popular, naive, uniform, pooled, ips, res-ips, auto]
  settings:
    all: {calibrate: false}  # as in the papers
  cutoffs: [5, 50]
  metric: auc
