# Every method under protocol A, on ids and binary labels only, as in the papers.
# `auto` is left out, since it always reads the stars.
coat-all:
  source: {published: coat, positive: ">=4"}
  task: debiasing
  split: {validation: 0.05, test: 0.9}
  seeds: 10
  methods: [popular, ease, naive, uniform, pooled, eib, ips, snips, dr, dr-jl, mrdr, stable-dr,
    rd-ips, rd-dr, esmm, multi-ips, multi-dr, escm2-ips, escm2-dr, cause, kd-label, autodebias,
    bal-ips, bal-dr, res-ips, res-dr, res-ips-plus, res-dr-plus, bayes]
  settings:
    all: {calibrate: false}  # as in the papers
    bayes: {likelihood: binary}
  metric: auc
