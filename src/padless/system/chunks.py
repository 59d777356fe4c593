"""Grouping a stream of items into lists of bounded size."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def chunks_by_size(items: Iterable[tuple[Item, int]], chunk_size: int) -> Iterator[list[Item]]:
    """Group `(item, size)` pairs into lists of items whose sizes just reach `chunk_size`.

    There is always a last chunk, which is smaller, and may be empty.
    """
    chunk, total_size = [], 0
    for item, size in items:
        chunk.append(item)
        total_size += size
        if total_size >= chunk_size:
            yield chunk
            chunk, total_size = [], 0
    yield chunk
