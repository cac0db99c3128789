# The subsample of the debiasing papers, which you supply: `unskew fetch kuairec-sample` says how.
kuairec-sample:
  source: {published: kuairec-sample, positive: ">=2"}
  task: debiasing
  split: {validation: 0.05, test: 0.9}
  seeds: 5
  methods: [naive, uniform, pooled, ips, dr, autodebias, res-ips, res-dr, res-ips-plus, res-dr-plus,
    bayes, auto]
  settings:
    all: {calibrate: false}  # as in the papers
  cutoffs: [5, 50]
  metric: auc
