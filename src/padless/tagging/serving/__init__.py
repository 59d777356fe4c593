"""Sentences to answers, by two paths. `general` runs any network, and is the reference.

`short` runs the built-in one on a CPU, in the compiled library and with a `cache` of words.
"""
