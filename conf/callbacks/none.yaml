# No early stopping.
