"""What a run of the tagger adds to the shell: its settings, starting model and reports."""
