"""The machinery behind `TaggingModule`: saving, optimizers, schedules and sparse updates."""
