defaults:
  - command
  - inference
  - data: shapes # stands for the run's own data: only what is typed is used
  - _self_

split: val # a split's name, all, or a list file

hydra:
  help:
    header: |
      Score a model on a split, and write a report of where it fails.

        python -m segment.evaluate checkpoint=outputs/my_run split=test

      The data is the run's own. A data.KEY= (segment.check --help lists them) changes that one
      setting, and data= replaces them all.
