# Halves the learning rate when a validation score has stopped improving.
_target_: torch.optim.lr_scheduler.ReduceLROnPlateau
monitor: val/loss
mode: min
factor: 0.5
patience: 1  # validations with no gain to wait before halving
