"""`ReadAheadLoader` gives a DataLoader's batches, and holds only a few at a time."""

from padless.data.distributed import BATCHES_AHEAD, ReadAheadLoader


def test_every_batch_comes_in_order_and_only_a_few_are_made_early():
    made = []
    items = range(2 * BATCHES_AHEAD + 3)
    loader = ReadAheadLoader(items, batch_size=None, collate_fn=lambda n: made.append(n) or n)
    batches = iter(loader)
    assert next(batches) == 0 and len(made) == BATCHES_AHEAD
    assert [0, *batches] == list(loader) == list(items)
