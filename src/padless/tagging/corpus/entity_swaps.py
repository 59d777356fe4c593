"""More training sentences, made by swapping entities for others of the same type.

From "Ada sings" and "I met Grace Hopper" comes "Grace Hopper sings". The model then can't just
memorize which name goes with which sentence. The method is known as mention replacement (Dai and
Adel 2020).
"""

from dataclasses import replace
from itertools import groupby
from typing import cast

import numpy as np

from padless.errors import ConfigError
from padless.system.notices import log
from padless.system.plural import counted
from padless.tagging.corpus.corpus import Column, Corpus
from padless.tagging.corpus.encoding import EncodedSplit
from padless.tagging.corpus.schemes import Spans, TagSet
from padless.tagging.corpus.token_inputs import token_data_for
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.pretrained.frozen_cache import FrozenVectorCache
from padless.tagging.special_ids import IGNORED

OUTSIDE_ID = 0  # In a tag set with entities, the tag O always has this id.


def add_entity_swaps(
    train: EncodedSplit,
    vocabulary: Vocabulary,
    vector_cache: FrozenVectorCache,
    num_copies: int,
    seed: int,
) -> EncodedSplit:
    """Return the train split, followed by `num_copies` copies of each sentence that has entities.

    In a copy, each entity is replaced by a random entity of the same type from `train`. A token
    takes its tag and its feature columns with it. `seed` determines the choices.
    """
    if vocabulary.columns or not vocabulary.tags.has_entities:
        found = "there are several" if vocabulary.columns else "these tags are plain ones"
        raise ConfigError(
            f"data.entity_swaps needs one tag column, which marks entities, but {found}. "
            "Set data.entity_swaps=0"
        )
    corpus, (column,) = train.corpus, train.columns
    assert column.tags is not None  # A train split always has tags.
    tagset = replace(vocabulary.tags, names=column.numbering.tags)
    entities = _swappable_entities(tagset, column.tags, corpus.offsets)
    if not len(entities.starts):
        raise ConfigError(
            "data.entity_swaps needs entities with no unlabelled token beside them, and the train "
            "split has none. Set data.entity_swaps=0"
        )
    originals, copy_positions, copy_offsets = _draw_copies(
        entities, corpus.offsets, num_copies, seed
    )
    log.warning("data.entity_swaps adds %s to train", counted(len(originals), "sentence"))

    context = None
    if (transformer := vocabulary.transformer) and transformer.is_frozen:
        # The copies are cached by themselves, so the real sentences' vectors are reused.
        copies = _gather(corpus, copy_positions, copy_offsets)
        context = vector_cache.vectors("train", corpus, transformer)
        context = context.followed_by(vector_cache.vectors("swapped copies", copies, transformer))

    positions = np.concatenate([np.arange(len(corpus.tokens)), copy_positions])
    offsets = np.concatenate([corpus.offsets, corpus.offsets[-1] + copy_offsets[1:]])
    enlarged = _gather(corpus, positions, offsets)
    enlarged.original_ids = np.concatenate([corpus.sentence_ids, corpus.sentence_ids[originals]])
    unrepaired = None if column.unrepaired is None else column.unrepaired[positions]
    column = column._replace(tags=column.tags[positions], unrepaired=unrepaired)
    token_data = token_data_for(enlarged, vocabulary, context)
    return EncodedSplit(enlarged, train.lexicon, [column], token_data)


def _swappable_entities(tagset: TagSet, tags: np.ndarray, offsets: np.ndarray) -> Spans:
    """Return the entities that can be moved to another sentence without changing their tags."""
    is_unlabelled = tags == IGNORED
    starts, ends, types = tagset.spans(np.where(is_unlabelled, OUTSIDE_ID, tags), offsets)
    # An entity beside an unlabelled token may go on in that token, so its edge is unknown.
    # `is_uncertain[i]` is about the boundary between tokens i - 1 and i.
    is_uncertain = np.append(False, is_unlabelled) | np.append(is_unlabelled, False)
    is_uncertain[offsets] = False  # No entity goes on in another sentence.
    is_swappable = ~is_uncertain[starts] & ~is_uncertain[ends]
    if tagset.scheme == "iob1":
        # In IOB1, an entity starts with a B tag only if it directly follows one of the same type.
        # Its tags would be illegal anywhere else, so such an entity isn't swapped.
        may_start_sentence = cast(np.ndarray, tagset.legal())[0, 1:]
        is_swappable &= may_start_sentence[tags[starts]]
    return Spans(starts[is_swappable], ends[is_swappable], types[is_swappable])


def _draw_copies(
    entities: Spans, offsets: np.ndarray, num_copies: int, seed: int
) -> tuple[list[int], np.ndarray, np.ndarray]:
    """Choose the replacements, and describe the copies by the corpus tokens that they consist of.

    Returns the index of the sentence that each copy was made from, the `[tokens]` positions in
    the corpus of all the copies' tokens, and the `[copies + 1]` offsets of the copies in those.
    """
    random = np.random.default_rng(seed)
    starts, ends, types = entities
    entities_of_type = {kind: np.flatnonzero(types == kind) for kind in np.unique(types)}
    sentence_of_entity = offsets.searchsorted(starts, "right") - 1
    originals: list[int] = []
    positions: list[int] = []
    copy_offsets = [0]
    for sentence, group in groupby(range(len(starts)), lambda entity: sentence_of_entity[entity]):
        entities_in_sentence = list(group)
        for _ in range(num_copies):
            position = offsets[sentence]
            for entity in entities_in_sentence:
                replacement = random.choice(entities_of_type[types[entity]])
                positions += range(position, starts[entity])
                positions += range(starts[replacement], ends[replacement])
                position = ends[entity]
            positions += range(position, offsets[sentence + 1])
            originals.append(sentence)
            copy_offsets.append(len(positions))
    return originals, np.array(positions), np.array(copy_offsets)


def _gather(corpus: Corpus, positions: np.ndarray, offsets: np.ndarray) -> Corpus:
    """Return a corpus of the tokens at `positions`, which `offsets` divides into sentences."""
    tokens, tags = corpus.tokens[positions], corpus.tags[positions]
    gathered = Corpus(corpus.words, corpus.tag_names, tokens, tags, offsets, corpus.input_format)
    for name, (names, values) in corpus.columns.items():
        gathered.columns[name] = Column(names, values[positions])
    return gathered
