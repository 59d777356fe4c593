"""`Packing` against PyTorch's `pack_sequence`."""

import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pack_sequence

from padless import Packing


@given(st.lists(st.integers(1, 9), min_size=1, max_size=8))
def test_pack_and_unpack_use_the_layout_of_pack_sequence(lengths):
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
