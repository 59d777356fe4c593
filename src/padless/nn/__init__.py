"""Tensors in, tensors out. Nothing here knows of words or tags."""
