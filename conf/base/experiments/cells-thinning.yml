# Count thinning, which scores zeros too, on the four studies that have raw counts.
cells-thinning:
  source:
    published: zeisel
  sweep: {key: source.published, values: [blakeley, kolodziejczyk, quake, zeisel]}
  task: counts
  split: {by: thinning, validation: 0.3333, test: 0.3333, genes: 1000}
  seeds: 1
  methods: [gene-mean, low-rank, autoimpute, autoimpute-scaled, autoimpute-sn, sn-alone, auto]
  settings:
    all: {genes: 1000}
    sn-alone: {method: autoimpute-sn, library_size: false}
