"""The model on disk: as a folder, and inside a checkpoint."""
