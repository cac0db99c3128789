# Protocol A: the whole log trains; the random ratings give 5% to train, 5% to validate, 90% to test.
# Every method gets all that Coat offers: its features, and its stars as soft labels.
coat:
  source:
    published: coat
    positive: ">=4"
    features: true
  task: debiasing
  split: {validation: 0.05, test: 0.9}
  seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
  methods: [naive, uniform, pooled, ips, dr, res-ips, res-dr, bayes, auto]
  settings:
    all: {softness: 0.35, calibrate: false}  # the papers do not calibrate
  metric: auc
  device: auto
