_target_: segment.training.schedules.Step
warmup: 0.05 # the share of the run in which the rate rises
milestones: [0.6, 0.85] # the shares of the run at which the rate drops
gamma: 0.1 # what each drop multiplies the rate by
