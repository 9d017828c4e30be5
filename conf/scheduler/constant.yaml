_target_: segment.training.schedules.Constant
warmup: 0.0 # a share of the run
