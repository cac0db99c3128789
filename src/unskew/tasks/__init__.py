"""What each task trains and measures, and the experiments that compare its methods."""
