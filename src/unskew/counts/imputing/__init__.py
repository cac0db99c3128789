"""From a user's counts to a file, frame or AnnData of imputed values."""
