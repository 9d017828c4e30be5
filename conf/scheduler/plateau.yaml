_target_: torch.optim.lr_scheduler.ReduceLROnPlateau
patience: 2 # the validations with no new best of monitor that pass before the rate drops
factor: 0.3 # what each drop multiplies the rate by
