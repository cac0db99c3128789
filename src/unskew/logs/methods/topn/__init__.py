"""Top-N methods, which rank the whole catalogue from implicit feedback.

Each method has one file with its settings, its learner and its entry: `ease`, `als`, `graph`,
`next_item`, `audience` and `content`. To add one, subclass `base.ListLearner` and name the entry in
`listed`. A learner fits a `signals.Signal`, which `scorer.ListScorer` serves.
"""
