"""Readers for annotation tools' exports: raw texts whose entities are given as character offsets.

Each reader only extracts a document's text and its annotations. Then `offsets.py` validates the
offsets, `overlaps.py` drops overlapping spans, and `to_bio.py` makes sentences with BIO tags.
"""
