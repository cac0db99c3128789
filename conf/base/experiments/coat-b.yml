# Protocol B: three stars are positive, every random row tests, and a user without positives has
# an NDCG of 1. Its figures cannot be compared with protocol A's.
coat-b:
  source: {published: coat, positive: ">=3"}
  task: debiasing
  split: {protocol: B, validation: 0.1}
  seeds: 3
  methods: [naive, ips, snips, dr-jl, mrdr, stable-dr, multi-dr, escm2-dr, bayes, auto]
  settings:
    all: {calibrate: false}  # as in the papers
    bayes: {likelihood: binary}  # only `auto` reads the stars
  metric: auc
