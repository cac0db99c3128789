# AutoImpute's protocol on its six studies: hide a tenth of the non-zero entries.
cells:
  source:
    published: blakeley
  sweep:
    key: source.published
    values: [blakeley, jurkat, kolodziejczyk, quake, usoskin, zeisel]
  task: counts
  split: {validation: 0.05, test: 0.1}
  seeds: 3
  methods: [gene-mean, low-rank, autoimpute, autoimpute-scaled, autoimpute-sn, auto]
  settings:
    all: {genes: 1000}
