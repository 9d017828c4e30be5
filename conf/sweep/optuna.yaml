# @package _global_
# python -m segment.train -m sweep=optuna: adaptive search for the best mIoU. Needs the optuna extra.
defaults:
  - override /hydra/sweeper: optuna

hydra:
  sweeper:
    direction: maximize
    n_trials: 20
    n_jobs: 1
    sampler:
      seed: 0 # the same search again proposes the same trials, and so skips the finished ones
    params:
      optimizer.lr: tag(log, interval(1e-4, 1e-2))
      optimizer.weight_decay: tag(log, interval(1e-4, 1e-1))
