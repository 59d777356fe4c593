"""Heuristics that detect a file's encoding, its format, and its token and tag columns."""
