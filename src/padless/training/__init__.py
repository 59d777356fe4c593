"""The DataModule, the LightningModule and their callbacks. Nothing here needs Hydra."""
