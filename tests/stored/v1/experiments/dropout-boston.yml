# Dropout against SN-dropout in the paper's network, at five drop rates.
dropout-boston:
  source:
    published: boston
  task: table
  split: {validation: 0.18, test: 0.1}
  seeds: 3
  methods: [dropout, dropout-sn]
  settings:
    all: {hidden: [256, 256, 256, 256], learning_rate: 0.001, batch: 128, epochs: 300, patience: 60, penalty: 0}
  sweep:
    key: settings.all.drop_rate
    values: [0.1, 0.3, 0.5, 0.7, 0.9]
