"""The tagger's data pipeline: read sentences into a corpus, build a vocabulary, encode as ids."""
