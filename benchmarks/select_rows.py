"""`select_rows` against PyTorch's and SciPy's own: 1,000 rows of 1M x 1M with 10M entries."""

import time
import warnings
from statistics import median

import scipy.sparse
import torch

from padless import select_rows
from padless.system.tables import table

SIZE, ENTRIES, ROWS, REPEATS = 1_000_000, 10_000_000, 1_000, 20


def main() -> None:
    torch.manual_seed(0)
    places = torch.randint(SIZE, (2, ENTRIES))
    coo = torch.sparse_coo_tensor(places, torch.rand(ENTRIES), (SIZE, SIZE), check_invariants=False)
    coo = coo.coalesce()
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    csr = coo.to_sparse_csr()
    theirs = scipy.sparse.csr_array(
        scipy.sparse.coo_matrix((coo.values(), coo.indices()), coo.shape)
    )
    ways = {
        "torch index_select, COO": lambda rows: coo.index_select(0, rows),
        "SciPy, CSR": lambda rows: theirs[rows.numpy()],
        "select_rows, COO": lambda rows: select_rows(coo, rows),
        "select_rows, CSR": lambda rows: select_rows(csr, rows),
    }
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(REPEATS):
        for name, select in ways.items():
            for call in range(2 if "torch" in name else 20):
                rows = torch.randint(SIZE, (ROWS,))  # New rows, so the CPU's cache can't help.
                start = time.perf_counter()
                select(rows)
                if call:  # the first call warms up
                    seconds[name].append(time.perf_counter() - start)

    stock, scipys, *_ = times = [median(values) for values in seconds.values()]
    rows = [
        [name, f"{1000 * t:.3f}", f"{stock / t:.0f}", f"{t / scipys:.2f}"]
        for name, t in zip(ways, times, strict=True)
    ]
    print(table([["", "ms", "times torch's speed", "times SciPy's time"], *rows]))


if __name__ == "__main__":
    main()
