# Each rating network with and without SN, on the paper's 88.2 / 1.8 / 10% split.
ml100k:
  source:
    published: ml-100k
  task: rating
  split: {validation: 0.018, test: 0.1}
  seeds: 5
  methods:
    - offsets
    - autorec-item
    - autorec-item-sn
    - autorec-deep
    - autorec-deep-sn
    - autorec-user
    - autorec-user-sn
    - cf-nade-item
    - cf-nade-item-sn
    - cf-nade-user
    - cf-nade-user-sn
    - cf-uica
    - cf-uica-sn
  settings:
    autorec-deep: {method: autorec-item, layers: 2}
    autorec-deep-sn: {method: autorec-item-sn, layers: 2}
  device: auto
