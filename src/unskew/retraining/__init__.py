"""Whether new data is sound, and whether a model trained on it may replace the champion."""
