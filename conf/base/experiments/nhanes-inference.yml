# Does fasting glucose go with hypertension, though half of its values are missing?
nhanes-inference:
  source:
    published: nhanes
    label: hypertension
  task: table
  split: {validation: 0.15, test: 0.25}
  seeds: [0]
  methods: [logistic, boosting]
  analysis:
    formula: label_hypertension ~ age + female + waist + fasting_glucose + smokes_now
    skip: smokes_now=0 if ever_smoked=0
    tipping: fasting_glucose
    term: fasting_glucose
