# A simulated table of volunteers, who join more often if they have the outcome, and a random sample.
demo-volunteers:
  task: table
  source:
    simulated_table: {rows: 6000, columns: 20, least_observed: 0.6, random: 600}
  split: {validation: 0.2, test: 0.6}
  methods: [naive, uniform, pooled, ips, corrected, auto]
