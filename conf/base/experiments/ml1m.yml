# Item AutoRec with and without Sparsity Normalization, on the paper's 88.2 / 1.8 / 10% split.
ml1m:
  source:
    published: ml-1m
  task: rating
  split: {validation: 0.018, test: 0.1}
  seeds: 2
  methods: [offsets, autorec-item, autorec-item-sn]
  device: auto
