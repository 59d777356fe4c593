# In place of the TQDM bar. Needs: pip install ".[rich]"
rich_progress_bar:
  _target_: lightning.pytorch.callbacks.RichProgressBar
