"""`select_rows` on sparse COO and CSR tensors, against indexing a dense tensor."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from padless import select_rows

pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")


def uncoalesced(dense):
    """Return a COO tensor that lists each entry twice, in reverse order: its value and a zero."""
    coo = dense.to_sparse(2)
    indices = coo.indices().flip(1).repeat(1, 2)
    values = torch.cat([coo.values().flip(0), torch.zeros_like(coo.values())])
    return torch.sparse_coo_tensor(indices, values, dense.shape, check_invariants=True)


def csr(dense):
    return dense.to_sparse_csr(dense_dim=dense.dim() - 2)


def csr_int32(dense):
    wide = csr(dense)
    parts = wide.crow_indices().int(), wide.col_indices().int(), wide.values()
    return torch.sparse_csr_tensor(*parts, dense.shape, check_invariants=True)


LAYOUTS = [
    lambda dense: dense.to_sparse(2),
    lambda d: csr(d).to_sparse(),
    uncoalesced,
    csr,
    csr_int32,
]
DTYPES = [torch.float32, torch.float64, torch.bfloat16, torch.int64, torch.bool, torch.complex64]


@st.composite
def cases(draw):
    rows, columns = draw(st.integers(1, 7)), draw(st.integers(1, 5))
    trailing = draw(st.sampled_from([(), (3,), (2, 2)]))
    torch.manual_seed(draw(st.integers(0, 999)))
    present = torch.rand(rows, columns, *[1] * len(trailing)) < draw(st.sampled_from([0, 0.3, 1]))
    dense = torch.randint(1, 9, (rows, columns, *trailing)) * present
    row_indices = st.lists(st.integers(-rows, rows - 1), max_size=12)
    return dense, draw(row_indices | st.lists(st.booleans(), min_size=rows, max_size=rows))


@settings(max_examples=300)
@given(cases(), st.sampled_from(LAYOUTS), st.sampled_from(DTYPES))
def test_select_rows_matches_dense_indexing(case, to_sparse, dtype):
    dense, index = case[0].to(dtype), case[1]
    matrix = to_sparse(dense)
    for given_as in (index, np.array(index), torch.tensor(index)):
        chosen = select_rows(matrix, given_as)
        assert (chosen.layout, chosen.dtype) == (matrix.layout, dtype)
        assert chosen.to_dense().equal(dense[index])
    # select_rows skips PyTorch's invariant checks, so run those checks on the result.
    if chosen.is_sparse:
        parts = chosen.indices(), chosen.values(), chosen.shape
        torch.sparse_coo_tensor(*parts, is_coalesced=True, check_invariants=True)
    else:
        parts = chosen.crow_indices(), chosen.col_indices(), chosen.values(), chosen.shape
        torch.sparse_csr_tensor(*parts, check_invariants=True)


@settings(max_examples=150)
@given(cases(), st.sampled_from(["coo", "uncoalesced", "csr"]), st.booleans())
def test_gradients_reach_the_sparse_values(case, layout, through_dense):
    dense, index = case[0].double().requires_grad_(), case[1]
    coo = uncoalesced(dense.detach()) if layout == "uncoalesced" else dense.detach().to_sparse(2)
    values = coo._values().clone().requires_grad_()
    if layout == "csr":
        pattern = csr(dense.detach())
        parts = pattern.crow_indices(), pattern.col_indices(), values
        matrix = torch.sparse_csr_tensor(*parts, dense.shape, check_invariants=True)
    else:
        matrix = torch.sparse_coo_tensor(coo._indices(), values, dense.shape, check_invariants=True)

    chosen = select_rows(matrix, index)
    (chosen.to_dense() if through_dense else chosen.values()).square().sum().backward()
    dense[index].square().sum().backward()
    torch.testing.assert_close(values.grad, dense.grad[tuple(coo._indices())])


@pytest.mark.parametrize("to_sparse", LAYOUTS)
@pytest.mark.parametrize(
    "index",
    [
        [3],
        [-4],
        [0, 9],
        [True, False],
        [0.5],
        [[0]],
        1,
        np.uint8([1, 0, 2]),
        torch.ones(2, dtype=torch.uint8),
        np.uint64([2**64 - 1]),
    ],
)
def test_a_bad_index_raises_index_error(to_sparse, index):
    with pytest.raises(IndexError):
        select_rows(to_sparse(torch.eye(3)), index)


def test_stored_zeros_are_kept_and_nothing_is_made_dense():
    size = 10**9
    indices, values = [[5, 5, size - 1], [0, 7, size - 1]], [0.0, 2.0, 3.0]
    matrix = torch.sparse_coo_tensor(indices, values, (size, size), check_invariants=True)
    chosen = select_rows(matrix, [-1, 4, 5])
    assert chosen.indices().tolist() == [[0, 2, 2], [size - 1, 0, 7]]
    assert chosen.values().tolist() == [3.0, 0.0, 2.0]


@pytest.mark.parametrize("convert", [torch.Tensor.to_dense, torch.Tensor.to_sparse_csc])
def test_dense_and_csc_tensors_are_rejected(convert):
    with pytest.raises(TypeError, match="COO or unbatched CSR"):
        select_rows(convert(torch.eye(2)), [0])


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.filterwarnings("error:The given NumPy array")
@pytest.mark.parametrize("to_sparse", LAYOUTS)
@pytest.mark.parametrize(
    ("index", "rows"),
    [
        (torch.tensor([1, 0, 1], dtype=torch.uint8), [0, 2]),
        (torch.tensor([0, 255, 0], dtype=torch.uint8), [1]),
        (np.array([1, 0, 1], np.uint8), [0, 2]),
        (np.array([0, 255, 0], np.uint8), [1]),
        (np.array([1, 0], np.uint8), [1, 0]),
        (np.arange(3)[::-1], [2, 1, 0]),
        (list(np.uint8([2, 1])), [2, 1]),
        (np.uint8([]), []),
        (np.arange(1)[::-1], [0]),
        (np.array([True, True, False])[::-1], [1, 2]),
        (np.array([2, -3], ">i4"), [2, 0]),
        (np.array([2, 1], np.uint64), [2, 1]),
        (read_only(np.array([1, 1])), [1, 1]),
        (range(2, -1, -2), [2, 0]),
    ],
)
def test_masks_arrays_lists_and_ranges_work_as_the_index(to_sparse, index, rows):
    assert select_rows(to_sparse(torch.eye(3)), index).to_dense().equal(torch.eye(3)[rows])


@given(st.sampled_from([0, 1, 2, 63, 64, 1000]), st.integers(0, 200), st.integers(1, 2))
def test_coo_row_search_handles_many_rows_and_strided_indices(kernel, entries, wanted, stride):
    torch.manual_seed(entries + wanted)
    dense = torch.zeros(300 * 9).index_fill_(0, torch.randperm(300 * 9)[:entries], 1).view(300, 9)
    dense, rows = dense * torch.rand_like(dense), torch.randint(300, (wanted,))
    indices = dense.nonzero().T.contiguous() if stride == 1 else dense.nonzero().contiguous().T
    matrix = torch.sparse_coo_tensor(
        indices, dense[dense > 0], dense.shape, is_coalesced=True, check_invariants=True
    )
    assert select_rows(matrix, rows).to_dense().equal(dense[rows])
