# The paper's schedule and all nine rates, on Boston. For another table, change the source.
dropout-paper:
  source:
    published: boston
  task: table
  split: {validation: 0.18, test: 0.1}
  seeds: 5
  methods: [dropout, dropout-sn]
  settings:
    all: {hidden: [256, 256, 256, 256], learning_rate: 0.0001, batch: 128, epochs: 20000, patience: 1000, penalty: 0}
  sweep:
    key: settings.all.drop_rate
    values: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
