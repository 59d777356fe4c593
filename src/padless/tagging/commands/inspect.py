"""Show how a file is understood, before you train on it.

usage: padless inspect input=FILE [tags_file=FILE]

FILE may be a folder, a pattern or a list. It prints the format and columns, the first sentences,
the tags and their scheme, the sentence lengths, the padding that each way of batching would waste,
and anything that looks like a mistake.

Examples:
  padless inspect input=train.conllu
  padless inspect input=ner.csv tag_column=POS
"""

from collections.abc import Iterator
from itertools import islice, pairwise

import numpy as np

from padless.data.sampler import padding_shares
from padless.system.notices import log
from padless.system.tables import printable, table
from padless.tagging.commands.arguments import READER_HELP, READER_KEYS, FileArguments
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.data_warnings import corpus_warnings
from padless.tagging.corpus.parallel import read_all
from padless.tagging.corpus.schemes import detect_scheme
from padless.tagging.formats import ReadOptions
from padless.tagging.formats.files import (
    count_notices,
    log_notices,
    name_of,
    refuse_unused_splitting_options,
)
from padless.tagging.formats.guess.saved_options import open_sources

SHOWN_TAGS, SHOWN_TOKENS, BAR = 24, 12, 40


def main(command_line: list[str]) -> None:
    arguments = FileArguments(
        command_line, ["input", "tags_file", *READER_KEYS], __doc__ + READER_HELP
    )
    sources = open_sources(arguments.files("input"), arguments.reader_options())
    refuse_unused_splitting_options(arguments, any(source.has_documents for source in sources))
    name, corpus = name_of([source.path for source in sources]), read_all(sources)
    tagset = detect_scheme(corpus.tag_names, corpus.tags, corpus.offsets)

    facts = {
        **sources[0].describe(),
        "sentences": f"{len(corpus):,}",
        "tokens": f"{len(corpus.tokens):,}, {len(corpus.words):,} distinct",
        "scheme": tagset.scheme.upper() if tagset.legal() is not None else tagset.scheme,
    }
    if tagset.has_entities:
        facts["entity types"] = ", ".join(sorted(tagset.types))
        facts["entities"] = f"{len(tagset.spans(corpus.tags, corpus.offsets).starts):,}"
    shares = {**padding_shares(corpus.lengths), "packed": 0.0}
    sections = {
        name: table(facts.items(), left=2),
        "First sentences": table([line] for line in _first_sentences(corpus)),
        f"Tags ({len(tagset)})": table(_tag_counts(corpus)),
        **dict(_further_columns(corpus, sources[0].options)),
        "Sentence lengths": table(_histogram(corpus.lengths), left=2),
        "Compute spent on padding": table((way, f"{share:.1%}") for way, share in shares.items()),
    }
    print("\n\n".join(f"{title}\n{body}" for title, body in sections.items()), flush=True)

    log_notices(count_notices(sources))
    for doubt in corpus_warnings(corpus):
        log.warning("%s", doubt)
    tagset.adopt(corpus.tag_names, corpus.tags, corpus.offsets).report(name)


def _first_sentences(corpus: Corpus) -> Iterator[str]:
    for sentence in islice(corpus, 3):
        pairs = [f"{a}/{b}" for a, b in zip(sentence.tokens, sentence.tags or (), strict=True)]
        yield " ".join(pairs[:SHOWN_TOKENS]) + (" ..." if len(pairs) > SHOWN_TOKENS else "")


def _further_columns(corpus: Corpus, options: ReadOptions) -> Iterator[tuple[str, str]]:
    for name in (*options.column_names[1:], *options.feature_names):
        column = corpus.tagged_by(name)
        title = f"Values of {printable(name)} ({len(column.tag_names)})"
        if name in options.column_names:
            title += (
                f", scheme {detect_scheme(column.tag_names, column.tags, column.offsets).scheme}"
            )
        yield title, table(_tag_counts(column))


def _tag_counts(corpus: Corpus) -> Iterator[tuple[str, str, str]]:
    counts = np.bincount(corpus.tags)
    order = np.argsort(-counts, kind="stable")
    rows = [(corpus.tag_names[tag], counts[tag]) for tag in order[:SHOWN_TAGS]]
    if len(order) > SHOWN_TAGS:
        rows.append((f"{len(order) - SHOWN_TAGS} more", counts[order[SHOWN_TAGS:]].sum()))
    return ((name, f"{count:,}", f"{count / counts.sum():.1%}") for name, count in rows)


def _histogram(lengths: np.ndarray) -> Iterator[tuple[str, str, str]]:
    """Each bin is twice as wide as the one before, since lengths have a long tail."""
    longest = int(lengths.max())
    edges = [0, *(2**power for power in range((longest - 1).bit_length())), longest]
    counts = np.bincount(np.searchsorted(edges, lengths))[1:]
    for (low, high), count in zip(pairwise(edges), counts, strict=True):
        name = f"{low + 1}-{high}" if high > low + 1 else str(high)
        yield name, "#" * int(np.ceil(BAR * count / counts.max())), f"{count:,}"
