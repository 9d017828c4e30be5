"""The confusion matrix and every score derived from it."""
