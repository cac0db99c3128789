# The paper's batch, patience and five seeds, for one to eight masks. It takes hours on a CPU.
made-paper:
  source:
    published: mnist
  task: density
  split: {by: published, validation: 0.1667}
  seeds: 5
  methods: [made, made-sn]
  settings:
    all: {batch: 100, epochs: 1000, patience: 30}
  sweep:
    key: settings.all.masks
    values: [1, 2, 4, 8]
