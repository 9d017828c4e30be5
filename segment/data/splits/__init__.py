"""Which photos train and which validate."""
