"""Tagging the input of `padless predict` chunk by chunk, on all cores if there is enough of it."""

from collections.abc import Callable, Generator
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar

from padless.system.chunks import chunks_by_size
from padless.system.notices import progress_bar
from padless.system.processes import can_use_processes, map_in_processes
from padless.system.threads import set_thread_count
from padless.tagging.commands.predict_inputs import Input
from padless.tagging.formats.record_writers import Record
from padless.tagging.serving.compiled_predictor import CompiledPredictor
from padless.tagging.serving.input_warnings import warn_about_input
from padless.tagging.tagger import Tagger

CHUNK_CHARACTERS = 50_000  # A worker takes about this much of the input at a time.
# The PyTorch predictor gets larger chunks, because it is faster on batches of sentences of similar
# length, and only the sentences within one chunk are sorted by length.
PYTORCH_CHUNK_CHARACTERS = 250_000

Output = TypeVar("Output")


def tag_in_chunks(
    name: str,
    source: Input,
    tagger: Tagger,
    to_output: Callable[[list[Record]], Output],
    workers: int,
    progress_unit: str | None,
) -> Generator[Output, None, None]:
    """Yield `to_output(records)` for each chunk of the input, in order.

    Args:
        name: The input's name, for warnings.
        source: The input.
        tagger: The tagger that `source` uses.
        to_output: Formats a chunk's records. It runs in the workers too, as it is much of the work.
        workers: How many cores to use. The compiled predictor gets a process on each, because
            splitting and formatting are Python. PyTorch gets threads.
        progress_unit: What the progress bar calls a record, or None for no bar.
    """
    is_compiled = isinstance(tagger._current_selection().predictor, CompiledPredictor)
    chunk_size = CHUNK_CHARACTERS if is_compiled else PYTORCH_CHUNK_CHARACTERS
    chunks = chunks_by_size(source.items, chunk_size)
    # The first chunk is tagged here, so that the workers inherit caches of the commonest words.
    records = source.tag(next(chunks))
    warn_about_input(name, [record.tagged for record in records], tagger.blueprint.vocabulary)
    first_result = len(records), to_output(records)
    del records

    work = partial(_tag_chunk, source.tag, to_output)
    ahead = list(islice(chunks, 2))
    rest = chain(ahead, chunks)
    if len(ahead) == 2 and is_compiled and can_use_processes(workers):
        results = map_in_processes(partial(_on_one_thread, work), rest, workers)
    else:
        results = (work(chunk) for chunk in rest)
    bar_options = {"unit": f" {progress_unit}"} if progress_unit else {"disable": True}
    try:
        with progress_bar("tagging", **bar_options) as bar:
            for num_records, output in chain([first_result], results):
                bar.update(num_records)
                yield output
    finally:
        results.close()


def _tag_chunk(
    tag: Callable[[list[Any]], list[Record]],
    to_output: Callable[[list[Record]], Output],
    chunk: list[Any],
) -> tuple[int, Output]:
    records = tag(chunk)
    return len(records), to_output(records)


def _on_one_thread(work: Callable[[list[Any]], Output], chunk: list[Any]) -> Output:
    set_thread_count(1)  # The other cores have workers of their own.
    return work(chunk)
