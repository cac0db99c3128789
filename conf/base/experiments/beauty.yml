# What each user reviews next, among all items. You supply the file: `unskew fetch amazon-beauty`.
beauty:
  source: {published: amazon-beauty}
  task: debiasing
  split: {by: last}
  seeds: 1
  methods: [popular, ease, als, graph, next-item, auto]
