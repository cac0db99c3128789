# You supply the files: `unskew fetch yahoo-r3` says which, and where they go.
yahoo-r3:
  source: {published: yahoo-r3, positive: ">=4"}
  task: debiasing
  split: {validation: 0.05, test: 0.9}
  seeds: 5
  methods: [naive, uniform, pooled, ips, dr, autodebias, res-ips, res-dr, res-ips-plus, res-dr-plus,
    bayes, auto]
  settings:
    all: {calibrate: false}  # as in the papers
  metric: auc
