# ml100k with the widths, rates, penalties and long schedule of the authors' code. It takes hours.
# Their CF-NADE penalises a mean over rows by λ‖θ‖², so here penalty = 2 · λ · rows, with λ = 0.003.
# A penalty that is not given is searched.
ml100k-paper:
  source:
    published: ml-100k
  task: rating
  split: {validation: 0.018, test: 0.1}
  seeds: 5
  methods:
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
    all: {hidden: 500, learning_rate: 0.001, epochs: 100000, patience: 1000}
    autorec-item: {penalty: 300}
    autorec-item-sn: {penalty: 600, k: 500}
    autorec-deep: {method: autorec-item, layers: 2}
    autorec-deep-sn: {method: autorec-item-sn, layers: 2, penalty: 500, k: 500}
    autorec-user: {penalty: 300}
    autorec-user-sn: {penalty: 500, k: 500}
    cf-nade-item: {penalty: 10, learning_rate: 0.0002}
    cf-nade-item-sn: {penalty: 10, learning_rate: 0.0002, k: mean}
    cf-nade-user: {penalty: 5.7, learning_rate: 0.0002}
    cf-nade-user-sn: {penalty: 5.7, learning_rate: 0.0002, k: mean}
  device: auto
