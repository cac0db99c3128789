# What each further random row gains on KuaiRand's clicks. About 6,000, 30,000 and 240,000 of them
# train or validate. `unskew fetch kuairand-clicks` names the files.
kuairand-clicks:
  source: {published: kuairand-clicks}
  sweep: {key: split.random_train, values: [0.008, 0.049, 0.405]}
  task: debiasing
  split: {validation: 0.002, test: 0.5}
  seeds: 1
  methods: [popular, corrected, auto]
  metric: auc
