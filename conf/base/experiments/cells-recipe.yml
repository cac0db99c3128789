# cells-paper, cut to minutes: the same start, optimiser and penalty, with fewer units and steps.
cells-recipe:
  source:
    published: blakeley
  sweep: {key: split.test, values: [0.1, 0.5, 0.9]}
  task: counts
  split: {validation: 0.02, test: 0.1}
  seeds: 1
  methods: [gene-mean, autoimpute, autoimpute-scaled, autoimpute-sn]
  settings:
    all: {genes: 1000, recipe: paper, hidden: 200, steps: 3000, learning_rate: 0.002, penalty: 1}
