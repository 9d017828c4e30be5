defaults:
  - command
  - data: folder
  - _self_

hydra:
  help:
    header: |
      Write the lists of a seeded split, with rare classes on both sides and copies on one.

        python -m segment.split data=folder data.root=my_data data.val_ratio=0.2
        python -m segment.split data=folder data.root=my_data data.folds=5
