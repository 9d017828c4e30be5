# Every logged value, in logs/csv.
_target_: lightning.pytorch.loggers.CSVLogger
