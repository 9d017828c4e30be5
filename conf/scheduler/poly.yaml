_target_: segment.training.schedules.Polynomial
warmup: 0.05 # the share of the run in which the rate rises
power: 0.9 # of the decay to zero
