"""Frozen pretrained vectors, and where they come from."""
