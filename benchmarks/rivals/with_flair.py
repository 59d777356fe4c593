"""Flair's SequenceTagger as near the reference sizes as it goes, for `steps.py`.

It has a character LSTM where padless has a CNN. It gets batches sorted by length, fused Adam, and
a bare loop in place of its trainer, all of which favour it.
"""

from collections.abc import Callable

import torch
from common import serve
from flair.data import Dictionary, Sentence
from flair.embeddings import CharacterEmbeddings, OneHotEmbeddings, StackedEmbeddings
from flair.models import SequenceTagger
from flair.training_utils import store_embeddings


def dictionary(items: set[str], add_unk: bool = True) -> Dictionary:
    numbered = Dictionary(add_unk)
    for item in sorted(items):
        numbered.add_item(item)
    return numbered


def labelled(words: list[str], tags: list[str]) -> Sentence:
    sentence = Sentence(words)
    for token, tag in zip(sentence, tags, strict=True):
        token.set_label("upos", tag)
    return sentence


def training_step(train: list[list[list[str]]]) -> Callable[[list[int]], None]:
    words = {word for sentence, _ in train for word in sentence}
    embeddings = [
        OneHotEmbeddings(dictionary(words), embedding_length=100),
        CharacterEmbeddings(dictionary(set("".join(words))), 30, 25),
    ]
    model = SequenceTagger(
        StackedEmbeddings(embeddings),
        dictionary({tag for _, tags in train for tag in tags}, add_unk=False),
        "upos",
        hidden_size=200,
        use_crf=False,
        reproject_embeddings=False,
        dropout=0.33,
        word_dropout=0.0,
        locked_dropout=0.0,
    )
    sentences = [labelled(*sentence) for sentence in train]  # once, and not timed
    optimizer = torch.optim.Adam(model.parameters(), 3e-3, fused=True)

    def step(numbers: list[int]) -> None:
        batch = [sentences[number] for number in numbers]
        loss, tokens = model.forward_loss(batch)
        (loss / tokens).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0)
        optimizer.step()
        optimizer.zero_grad()
        store_embeddings(batch, "none")

    return step


if __name__ == "__main__":
    made = []
    serve(start=lambda train: made.append(training_step(train)), step=lambda batch: made[0](batch))
