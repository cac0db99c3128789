# Every method under protocol A, with all that Coat offers: its features, and stars as soft labels.
# Unlike in the papers, each is calibrated on the random rows, as it is by default.
coat-extra:
  source: {published: coat, positive: ">=4", features: true}
  task: debiasing
  split: {validation: 0.05, test: 0.9}
  seeds: 10
  methods: [naive, uniform, pooled, eib, ips, snips, dr, dr-jl, mrdr, stable-dr,
    rd-ips, rd-dr, esmm, multi-ips, multi-dr, escm2-ips, escm2-dr, cause, kd-label, autodebias,
    bal-ips, bal-dr, res-ips, res-dr, res-ips-plus, res-dr-plus, bayes, auto]
  settings:
    all: {softness: 0.35}
  metric: auc
