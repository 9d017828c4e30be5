defaults:
  - command
  - data: folder
  - augment: default
  - _self_

copies: 3 # of each training pair
seed: 0 # the same seed gives the same copies

hydra:
  help:
    header: |
      Write augmented copies of each training pair, as a data set that segment.train reads.

        python -m segment.augment data=folder data.root=my_data copies=3 augment.rotate=10
