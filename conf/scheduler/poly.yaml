_target_: segment.training.schedules.Polynomial
warmup: 0.05 # a share of the run
power: 0.9
