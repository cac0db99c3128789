# MovieLens 1M with the widths, rates, penalties and long schedule of the authors' code, for a GPU.
# Their λ‖θ‖² is added to a mean, so here penalty = 2 · λ · n: CF-NADE has λ = 0.015 and n rows,
# and CF-UIcA λ = 0.0001 and n ratings. A penalty that is not given is searched.
ml1m-paper:
  source:
    published: ml-1m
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
    autorec-deep: {method: autorec-item, layers: 2}
    autorec-deep-sn: {method: autorec-item-sn, layers: 2, penalty: 500, k: 500}
    cf-nade-item: {penalty: 111}
    cf-nade-item-sn: {penalty: 111, k: mean}
    cf-nade-user: {penalty: 181}
    cf-nade-user-sn: {penalty: 181, k: mean}
    cf-uica: {penalty: 176}
    cf-uica-sn: {penalty: 176, k: mean}
  device: auto
