# Does drinking go with hypertension, though a third of the adults gave no number of drinks?
nhanes-inference:
  source:
    published: nhanes
    label: hypertension
  task: table
  split: {validation: 0.15, test: 0.25}
  seeds: [0]
  methods: [logistic, boosting]
  analysis:
    formula: label_hypertension ~ age + female + waist + smokes_now + drinks_per_day
    draws: 10
    skip: smokes_now=0 if ever_smoked=0
    shift: {drinks_per_day: -2}  # only those who drank in the past year were asked
    tipping: drinks_per_day[label_hypertension=1]
    term: drinks_per_day
