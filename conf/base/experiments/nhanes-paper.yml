# Zero filling with and without SN, trained as in the paper's code: balanced, on full batches.
nhanes-paper:
  source:
    published: nhanes
  task: table
  split: {validation: 0.15, test: 0.25}
  seeds: [0, 1, 2, 3, 4]
  methods: [zero, zero-sn, batchnorm, layernorm, dropout, mice]
  settings:
    all: {balanced: true, batch: 100000, epochs: 10000, patience: 1000, drop_rate: 0.8}
  sweep:
    key: source.label
    values: [diabetes, hypertension, heart_failure, cardiovascular, fatty_liver]
