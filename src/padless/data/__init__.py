"""Which sentences share a batch, and how a batch is put together."""
