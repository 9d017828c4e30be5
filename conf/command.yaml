# What every command shares. Commands make their own output folder and log, so Hydra makes none.
defaults:
  - _self_
  - override /hydra/job_logging: none
  - override /hydra/hydra_logging: none

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${output}
    subdir: .
