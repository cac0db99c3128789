"""The methods for logs. Each family has its settings, learners and scorers in one folder."""
