# Any of torch's: give scheduler._target_=, and its arguments as in +scheduler.step_size=5.
_target_: torch.optim.lr_scheduler.StepLR
interval: epoch # when torch's scheduler steps: epoch or step
