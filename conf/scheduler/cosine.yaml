_target_: segment.training.schedules.Cosine
warmup: 0.05 # a share of the run
