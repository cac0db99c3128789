# The LSTM with the schedule of the paper's code. It takes hours on a CPU.
physionet-paper:
  source:
    published: physionet-2012
  task: series
  split: {by: published, validation: 0.15}
  seeds: [0]
  methods: [lstm, lstm-sn]
  settings:
    all: {balanced: true, learning_rate: 0.00001, batch: 500, epochs: 10000, patience: 1000, penalty: 0}
