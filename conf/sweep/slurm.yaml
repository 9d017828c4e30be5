# @package _global_
# python -m segment.train -m sweep=slurm ...: one SLURM job a trial. Needs the submitit extra.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  launcher:
    timeout_min: 240
    cpus_per_task: 8
    gpus_per_node: 1
    mem_gb: 32
