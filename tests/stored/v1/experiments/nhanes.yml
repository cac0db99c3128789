# The paper's Table 3, on public health examinations: five diagnoses, each an experiment.
nhanes:
  source:
    published: nhanes
  task: table
  split: {validation: 0.15, test: 0.25}
  seeds: [0, 1]
  methods: [zero, zero-sn, batchnorm, layernorm, dropout, mean, median, mean-indicator, knn, mice,
            softimpute, gain, boosting, auto]
  sweep:
    key: source.label
    values: [diabetes, hypertension, heart_failure, cardiovascular, fatty_liver]
