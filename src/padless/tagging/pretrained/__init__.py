"""Pretrained inputs to the tagger: static word or subword embeddings, and transformers."""
