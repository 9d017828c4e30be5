defaults:
  - command
  - data: folder
  - augment: default # for the report's augmented samples
  - _self_

hydra:
  help:
    header: |
      Decode a whole data set, and report what it holds and what is wrong with it.

        python -m segment.check data=folder data.root=my_data
