"""Fit a table together with a random sample, which shows and corrects its selection bias."""
