# What every command shares. Commands make their own output folder and log, so Hydra makes none.
defaults:
  - _self_
  - override /hydra/job_logging: none
  - override /hydra/hydra_logging: none

output: null # the folder to write to; default: a new one under outputs/

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${output}
    subdir: .
