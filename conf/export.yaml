defaults:
  - command
  - data: shapes # stands for the run's own data: only the data keys that you type count
  - _self_

checkpoint: ??? # a .ckpt or a run folder
trust: false # allow a checkpoint that names code from outside segment
int8: false # calibrate on the training images and quantise
max_loss: 1.0 # the points of validation mIoU that int8 may cost

hydra:
  help:
    header: |
      Write model.onnx, checked against the checkpoint on the run's own images.
      If that data has moved, give data.root=; for other data, give data= too.

        python -m segment.export checkpoint=outputs/my-run int8=true output=deploy
