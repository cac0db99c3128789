# Death in hospital, from two days of intensive care. Sets A and B train and validate; C tests.
physionet:
  source:
    published: physionet-2012
  task: series
  split: {by: published, validation: 0.1}
  seeds: [0]
  methods: [lstm, lstm-sn, boosting, auto]
