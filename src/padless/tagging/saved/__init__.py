"""Saving and loading a tagger, as a model folder or inside a Lightning checkpoint."""
