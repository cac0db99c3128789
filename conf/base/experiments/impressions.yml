# Ranked lists with a strong position effect, a device and an hour. Some requests are random.
impressions:
  source:
    simulated_impressions: {context: 0.5, personal: 0.3, random_requests: 4000}
  task: debiasing
  split: {validation: 0.1, test: 0.8}
  seeds: 3
  methods: [popular, naive, ips, dr, bayes, auto]
