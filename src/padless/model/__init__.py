"""The tagger's PyTorch network: its embedder, encoder and heads. Start with network.py."""
