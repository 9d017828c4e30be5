# Weights & Biases. Needs the wandb extra.
_target_: lightning.pytorch.loggers.WandbLogger
project: segment # the Weights & Biases project that the run joins
offline: false # true keeps the run in logs/wandb, for wandb sync
