# AutoRec with and without Sparsity Normalization, on the paper's 88.2 / 1.8 / 10% split.
ml100k:
  source:
    published: ml-100k
  task: rating
  split: {validation: 0.018, test: 0.1}
  seeds: [0, 1, 2, 3, 4]
  methods: [offsets, autorec-item, autorec-item-sn, autorec-user, autorec-user-sn]
  device: auto
