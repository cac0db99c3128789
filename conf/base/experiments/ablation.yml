# Res-DR with each of its terms removed, on the simulator.
ablation:
  source:
    simulated: {confounding: 2}
  task: debiasing
  split: {validation: 0.05, test: 0.9}
  seeds: 3
  methods: [pooled, res-dr, no-dr, no-imputation, no-joint, no-uniform, no-consistency]
  settings:
    all: {calibrate: false}  # as in the paper
    no-dr: {method: res-dr, weights: {dr: 0}}
    no-imputation: {method: res-dr, weights: {imputation: 0}}
    no-joint: {method: res-dr, weights: {joint: 0}}
    no-uniform: {method: res-dr, weights: {uniform: 0}}
    no-consistency: {method: res-dr, weights: {consistency: 0}}
  metric: true_mse
