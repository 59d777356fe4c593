"""A sequence tagger that spends no compute on padding."""
