_target_: segment.training.schedules.Cosine
warmup: 0.05 # the share of the run in which the rate rises
