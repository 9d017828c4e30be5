defaults: [command, _self_]

runs: ??? # a sweep's output, or any folder with runs below it

hydra:
  help:
    header: |
      Rank the runs under a folder, and say which differences are real.

        python -m segment.compare runs=outputs/sweep
