"""Support code for `TaggingModule`: saving, optimizers, schedules and sparse updates."""
