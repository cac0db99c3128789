# A gift shop's next baskets, repeats included. You supply the file: `unskew fetch online-retail`.
online-retail:
  source: {published: online-retail}
  task: debiasing
  split: {by: last}
  seeds: 1
  methods: [popular, frequent, ease, auto]
