"""Flair's SequenceTagger as near the reference sizes as it goes: with_flair.py train|tag FOLDER

It has a character LSTM where padless has a CNN. It gets batches sorted by length, fused Adam, and
a bare loop in place of its trainer, all of which favour it.
"""

import sys

import torch
from common import batches, count_tokens, load, report_tagging, report_training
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


def main(task: str, folder: str) -> None:
    train = load(folder, "train")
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
    if task == "tag":  # speed doesn't depend on the weights
        model.eval()
        report_tagging(folder, lambda rows: model.predict(list(map(Sentence, rows)), 128))
        return

    optimizer = torch.optim.Adam(model.parameters(), 3e-3, fused=True)

    def step(batch: list[Sentence]) -> None:
        loss, tokens = model.forward_loss(batch)
        (loss / tokens).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0)
        optimizer.step()
        optimizer.zero_grad()
        store_embeddings(batch, "none")

    chosen = batches(train, by_length=True, count=16)
    inputs = [[labelled(*sentence) for sentence in batch] for batch in chosen]
    report_training(step, inputs, count_tokens(chosen))


if __name__ == "__main__":
    main(*sys.argv[1:])
