"""`Ragged`, which stores rows of different lengths in one flat tensor."""

import torch
from hypothesis import given
from hypothesis import strategies as st

from padless.nn.ragged import Ragged


@given(st.lists(st.lists(st.integers(0, 99), max_size=5), min_size=1), st.data())
def test_selecting_rows_matches_indexing_a_list_of_lists(rows, data):
    index = data.draw(st.lists(st.integers(0, len(rows) - 1)))
    chosen = Ragged.from_lists(rows).select(torch.tensor(index, dtype=torch.long))
    assert chosen.values.tolist() == [value for i in index for value in rows[i]]
    assert chosen.lengths.tolist() == [len(rows[i]) for i in index]
