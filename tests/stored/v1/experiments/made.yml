# MADE on binarised MNIST, with and without SN on its connection masks.
made:
  source:
    published: mnist
  task: density
  split: {by: published, validation: 0.1667}
  seeds: [0]
  methods: [made, made-sn]
