_target_: regression.Minimal
