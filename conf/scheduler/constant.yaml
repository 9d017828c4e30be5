_target_: segment.training.schedules.Constant
warmup: 0.0 # the share of the run in which the rate rises
