"""The tagger's part of a training run: its config keys, its initial model and its reports."""
