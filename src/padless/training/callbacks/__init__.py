"""The callbacks that every run of `train.py` has."""
