# What every command shares. Commands make their own output folder and log, so Hydra makes none.
defaults:
  - _self_
  - override /hydra/job_logging: none
  - override /hydra/hydra_logging: none

output: null

hydra:
  output_subdir: null
  run:
    dir: .
  help:
    template: |
      ${hydra.help.header}
      Keys and their defaults (--cfg job shows what your own keys make of them):

      $CONFIG
