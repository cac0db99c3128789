# A simulated table in which rows have 15% to 90% of their values, for no reason at all.
# It needs no download. The report's audit shows which methods predict from that share.
demo-sparsity:
  source:
    simulated_table: {rows: 4000, columns: 200}
  task: table
  split: {validation: 0.15, test: 0.35}
  seeds: [0]
  methods: [zero, zero-sn, mean, boosting, auto]
