# The paper's settings for blakeley: N(0, 1) weights and 70,000 steps of RMSProp. It takes hours.
cells-paper:
  source:
    published: blakeley
  sweep: {key: split.test, values: [0.1, 0.5, 0.9]}
  task: counts
  split: {validation: 0.02, test: 0.1}
  seeds: 1
  methods: [gene-mean, autoimpute, autoimpute-scaled, autoimpute-sn]
  settings:
    all: {genes: 1000, recipe: paper, hidden: 2000, steps: 70000, learning_rate: 0.0001, penalty: 1}
