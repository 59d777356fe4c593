"""What people read: the terminal, the page of a run, plots and timings."""
