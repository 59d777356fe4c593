"""The tagger's commands: predict, evaluate, inspect and benchmark."""
