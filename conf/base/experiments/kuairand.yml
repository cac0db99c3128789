# KuaiRand-Pure, with the app's tab as context. You supply the files: `unskew fetch kuairand`.
kuairand:
  source: {published: kuairand, label: is_click}
  task: debiasing
  split: {validation: 0.05, test: 0.9}
  seeds: 1
  methods: [naive, uniform, pooled, ips, bayes, auto]
