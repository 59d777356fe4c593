"""Signs that a file was read, but probably not as its owner meant."""

from collections.abc import Iterator, Mapping
from itertools import combinations, pairwise

import numpy as np

from padless.system.notices import log
from padless.tagging.corpus.corpus import Corpus

HUGE_SENTENCE = 1000  # tokens
ENOUGH = 30  # tokens or sentences; less says nothing


def warn_about_splits(splits: Mapping[str, Corpus]) -> None:
    for name, corpus in splits.items():
        for doubt in corpus_warnings(corpus):
            log.warning("%s: %s", name, doubt)
    if shared := list(split_overlap_warnings(splits)):
        log.warning("%s", "; ".join(shared))


def corpus_warnings(corpus: Corpus) -> Iterator[str]:
    tokens, longest = len(corpus.tokens), int(corpus.lengths.max())
    if longest >= HUGE_SENTENCE or (len(corpus) == 1 and longest >= 100):
        what = "the whole file is one sentence" if len(corpus) == 1 else "there is a sentence"
        yield f"{what} of {longest:,} tokens. Are the breaks between sentences missing?"
    if longest == 1 and len(corpus) >= ENOUGH:
        yield "every sentence is one token long. Is there a blank line after each row?"
    if len(corpus.words) < len(corpus.tag_names) and tokens >= ENOUGH:
        yield "there are more distinct tags than words. Are token_column and tag_column swapped?"
    elif len(corpus.tag_names) >= max(ENOUGH, len(corpus.words) / 2):
        yield (
            f"there are {len(corpus.tag_names):,} distinct tags for {len(corpus.words):,} "
            "distinct words. Is tag_column right?"
        )
    if corpus.has_spans and corpus.tag_names == ["O"]:
        yield "no entity fits the tokens" if corpus.lost else "there are no entities"
    elif len(corpus.tag_names) == 1:
        yield f"every token has the tag {corpus.tag_names[0]!r}. Is tag_column right?"
    if corpus.tag_names and all(name.isdigit() for name in corpus.tag_names):
        yield "the tags are numbers. To score entities, name them: tag_names=[O,B-PER,...]"
    if tokens >= ENOUGH and all(word.isdigit() for word in corpus.words):
        yield "every token is a number. Is token_column right?"


def split_overlap_warnings(splits: Mapping[str, Corpus]) -> Iterator[str]:
    """Sentences that stand in two splits make the later one's score look better than it is."""
    hashes = {name: _sentence_hashes(corpus) for name, corpus in splits.items()}
    for first, second in combinations(hashes, 2):
        if shared := int(np.isin(hashes[second], hashes[first]).sum()):
            yield f"{shared:,} of the {len(splits[second]):,} {second} sentences are in {first} too"


def _sentence_hashes(corpus: Corpus) -> np.ndarray:
    spelled = np.fromiter(map(hash, corpus.words), np.int64)[corpus.tokens]
    spans = pairwise(corpus.offsets.tolist())
    return np.fromiter((hash(spelled[start:end].tobytes()) for start, end in spans), np.int64)
