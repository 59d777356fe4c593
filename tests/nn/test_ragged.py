import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pack_sequence

from padless.nn.dropout import dropout
from padless.nn.packing import Packing
from padless.nn.ragged import Ragged


@given(st.lists(st.lists(st.integers(0, 99), max_size=5), min_size=1), st.data())
def test_selecting_rows_matches_lists(rows, data):
    index = data.draw(st.lists(st.integers(0, len(rows) - 1)))
    chosen = Ragged.from_lists(rows).select(torch.tensor(index, dtype=torch.long))
    assert chosen.values.tolist() == [value for i in index for value in rows[i]]
    assert chosen.lengths.tolist() == [len(rows[i]) for i in index]


@given(st.lists(st.integers(1, 9), min_size=1, max_size=8))
def test_packing_is_pytorchs_own_layout(lengths):
    tokens = torch.arange(sum(lengths))
    sentences = tokens.split(lengths)
    packing = Packing.from_lengths(torch.tensor(lengths))
    ordered = [sentences[i] for i in packing.longest_first]

    packed = packing.pack(tokens)
    assert packed.data.equal(pack_sequence(ordered).data)
    assert packed.batch_sizes.equal(pack_sequence(ordered).batch_sizes)
    assert packing.order[1].equal(pack_sequence([s.flip(0) for s in ordered]).data)
    assert packing.unpack(packed).equal(tokens)
    unpacked = torch.nn.utils.rnn.unpack_sequence(packed)
    assert [s.tolist() for s in unpacked] == [s.tolist() for s in sentences]


@given(st.floats(0.05, 0.9))
def test_dropout_matches_pytorchs_in_rate_scale_and_gradient(rate):
    torch.manual_seed(0)
    ones = torch.ones(501, 201, requires_grad=True)
    ours, stock = dropout(ones, rate, True), torch.nn.functional.dropout(ones, rate)
    assert abs((ours == 0).float().mean() - (stock == 0).float().mean()) < 0.01
    torch.testing.assert_close(ours.unique(), stock.unique(), rtol=1e-3, atol=0)
    assert torch.autograd.grad(ours.sum(), ones)[0].equal(ours)
    neighbours = torch.stack([ours.flatten()[:-1], ours.flatten()[1:]])  # these share a draw
    assert abs(torch.corrcoef(neighbours)[0, 1]) < 0.02
    assert dropout(ones, rate, False).equal(ones)
