"""Predicted tags against gold ones."""
