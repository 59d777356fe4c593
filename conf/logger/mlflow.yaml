# Needs: pip install ".[mlflow]"
defaults: [csv, _self_]

mlflow:
  _target_: lightning.pytorch.loggers.MLFlowLogger
  experiment_name: padless
  tracking_uri: ${oc.env:MLFLOW_TRACKING_URI,sqlite:///mlflow.db}
