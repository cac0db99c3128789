# Thompson sampling's log, tested on the uniform policy's. You supply the files:
# `unskew fetch open-bandit` says which. The sample in the package obp has the same layout.
open-bandit:
  source: {published: open-bandit, features: true}
  task: debiasing
  split: {validation: 0.2, test: 0.7}
  seeds: 1
  methods: [naive, pooled, ips, bayes, auto]
