"""The machinery behind `TaggingModule`: optimizers, schedules, checkpoints and sparse updates."""
