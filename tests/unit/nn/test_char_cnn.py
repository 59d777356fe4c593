"""`CharCNN` against `conv1d` on one word at a time, with and without the C kernel."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pad_sequence

import padless
from padless.nn import CharCNN
from padless.nn.ragged import Ragged

pytestmark = pytest.mark.usefixtures("kernel")


def conv1d_on_word(cnn, word):
    if not word:
        return torch.zeros_like(cnn.filters.bias)
    weight = cnn.filters.weight.unflatten(1, (cnn.width, -1)).transpose(1, 2)
    marked = F.pad(torch.tensor(word), (cnn.width // 2, (cnn.width - 1) // 2), value=cnn.edge)
    return F.conv1d(cnn.table(marked).T, weight, cnn.filters.bias).amax(1)


@given(
    st.lists(st.lists(st.integers(2, 8), max_size=7), min_size=1, max_size=8).filter(any),
    st.integers(1, 5),
    st.sampled_from([1, 4, 7, 16, 21]),
    st.integers(0, 1),
    st.sampled_from([9, 5000]),
    st.booleans(),
)
def test_values_and_gradients_match_conv1d_on_each_word(
    words, width, filters, edge, size, is_padded
):
    torch.manual_seed(0)
    cnn = CharCNN(size, 3, filters, width, edge)
    rows = [torch.tensor(word, dtype=torch.long) for word in words]
    padded = pad_sequence(rows, batch_first=True, padding_value=-7)  # an invalid id
    actual = cnn(padded, list(map(len, words))) if is_padded else cnn(Ragged.from_lists(words))
    expected = torch.stack([conv1d_on_word(cnn, word) for word in words])
    torch.testing.assert_close(actual, expected)
    gradient = torch.randn_like(expected)
    found = (
        torch.autograd.grad(each, list(cnn.parameters()), gradient) for each in (actual, expected)
    )
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("width", [1, 3, 4])
def test_scale_grad_by_freq_divides_by_each_characters_count_in_the_batch(width):
    torch.manual_seed(0)
    cnn, words, gradients = CharCNN(9, 3, 20, width), [[2, 3, 2], [2], [3, 4]], []
    for cnn.table.scale_grad_by_freq in (False, True):
        gradients += torch.autograd.grad(cnn(Ragged.from_lists(words)).sum(), cnn.table.weight)
    plain, scaled = gradients
    torch.testing.assert_close(scaled[2:5], plain[2:5] / torch.tensor([[3], [2], [1]]))


def test_packed_and_padded_batches_match_one_sentence_at_a_time():
    torch.manual_seed(0)
    cnn = CharCNN(9)
    items = [(torch.randint(9, (n, n + 2)), torch.randint(1, n + 3, (n,))) for n in (2, 4, 1)]
    alone = [cnn(*item) for item in items]
    characters, lengths = padless.pack_collate(items)
    torch.testing.assert_close(cnn(characters, lengths), padless.pack_collate(alone))
    padded = [torch.nn.utils.rnn.pad_packed_sequence(each)[0] for each in (characters, lengths)]
    torch.testing.assert_close(cnn(*padded), pad_sequence(alone))


def test_a_nan_embedding_affects_only_the_words_with_that_character(kernel):
    if not kernel:
        pytest.skip("embedding_bag's maximum passes over a NaN")
    cnn = CharCNN(9, filters=5)
    cnn.table.weight.data[3] = torch.nan
    results = cnn(torch.tensor([[2, 2, 2, 3, 2, 2, 2], [2, 4, 3, 3, 3, 3, 3]]), [7, 2])
    assert results.isnan().tolist() == [[True] * 5, [False] * 5]


@pytest.mark.parametrize(
    ("characters", "lengths", "error", "cause"),
    [
        ([[1, 2]], None, ValueError, "each word's length"),
        ([[1, 2]], [3], ValueError, "a length of 3"),
        ([[1, 2]], [-1], ValueError, "a length of -1"),
        ([[1, 2]], [1, 1], ValueError, "shape"),
        ([[1.5]], [1], ValueError, "character ids, not"),
        ([[1, 9]], [2], IndexError, "out of range"),
        ([[1, -1]], [2], IndexError, "out of range"),
    ],
)
def test_bad_lengths_and_character_ids_are_rejected(characters, lengths, error, cause):
    with pytest.raises(error, match=cause):
        CharCNN(9)(torch.tensor(characters), lengths)
