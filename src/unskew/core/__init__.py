"""What every kind of data shares: the Task and Learner contracts, fit, auto and the comparison."""
