# To MLFLOW_TRACKING_URI, or else to mlflow.db in the working directory. Needs the mlflow extra.
_target_: lightning.pytorch.loggers.MLFlowLogger
experiment_name: segment # the MLflow experiment that the run joins
