# tensorboard --logdir my_run
_target_: lightning.pytorch.loggers.TensorBoardLogger
default_hp_metric: false # whether to add TensorBoard's placeholder score
