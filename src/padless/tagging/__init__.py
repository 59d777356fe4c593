"""The code that only the tagger needs: file formats, corpora, scoring, saving and prediction.

The reusable layers (nn/) and the generic training code (shell/) import nothing from here.
"""
