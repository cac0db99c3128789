# The split that LightGCN and its successors report on. You supply the files: `unskew fetch gowalla`.
gowalla:
  source: {published: gowalla}
  task: debiasing
  split: {by: published, validation: 0.1}
  seeds: 1
  methods: [popular, ease, als, graph, auto]
  metric: catalogue_ndcg_20
