"""The `train` and `report` commands, and `padless.train`, which trains from Python."""
