# Error against the share of non-zero entries that is hidden.
cells-held-out:
  source:
    published: quake
  sweep: {key: split.test, values: [0.1, 0.3, 0.5, 0.7, 0.9]}
  task: counts
  split: {validation: 0.02, test: 0.1}
  seeds: 1
  methods: [gene-mean, low-rank, autoimpute, autoimpute-scaled, autoimpute-sn]
  settings:
    all: {genes: 1000}
