"""Texts with spans: what annotation tools export.

Each form's reader only finds a `Document`'s text and its marks. `offsets` checks them, `flat`
leaves one layer of them, and `tagging` turns the document into sentences with BIO tags.
"""
