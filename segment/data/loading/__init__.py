"""From a data set to batches: framing, augmentation, caches and the DataModule."""
