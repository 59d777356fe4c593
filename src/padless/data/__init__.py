"""Batch samplers, collate functions and DataLoaders for variable-length sequences."""
