# KuaiRec's positives as the log. It has no pair in the random sample's block of users and videos,
# so this tests how rankings transfer, not debiasing. `unskew fetch kuairec-clicks` names the files.
kuairec-clicks:
  source: {published: kuairec-clicks, positive: ">=2"}
  task: debiasing
  split: {validation: 0.05, test: 0.9}
  seeds: 1
  methods: [popular, ease, naive, uniform, pooled, ips, bayes, auto]
  cutoffs: [5, 50]
  metric: user_auc
