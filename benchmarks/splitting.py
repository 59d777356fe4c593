"""How well raw text is split, on the paragraphs of the English Web Treebank.

A token or a sentence is right if both of its edges are. The gold tokens are the treebank's words.
"""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from omegaconf import OmegaConf

from padless import read
from padless.shell.config import CONF
from padless.system.tables import table
from padless.tagging.corpus.download import fetch
from padless.tagging.formats.raw_text import TextSplitter

Places = list[list[tuple[int, int]]]  # for each sentence, its tokens' character offsets


def paragraphs(path: Path) -> Iterator[tuple[str, Places]]:
    sentences, text, places = read(path), "", []
    for line in path.read_text(encoding="utf-8").split("\n"):
        if line.startswith(("# newdoc", "# newpar")) and text:
            yield text, places
            text, places = "", []
        elif line.startswith("# text = "):
            end, text = len(text), f"{text}{line.removeprefix('# text = ')} "
            places.append([])
            for token in next(sentences).tokens:
                start = text.index(token, end)
                places[-1].append((start, end := start + len(token)))
    yield text, places


def scores(path: Path, splitter: TextSplitter) -> list[float]:
    """Return the F1 over tokens, and over sentences."""
    right, total = [0, 0], [0, 0]
    for text, gold in paragraphs(path):
        found = [places for _, places in splitter.split([text])]
        tokens = [set(chain(*side)) for side in (gold, found)]
        sentences = [{(s[0][0], s[-1][1]) for s in side} for side in (gold, found)]
        for unit, (a, b) in enumerate([tokens, sentences]):
            right[unit] += 2 * len(a & b)
            total[unit] += len(a) + len(b)
    return [100 * a / b for a, b in zip(right, total, strict=True)]


if __name__ == "__main__":
    paths = fetch(OmegaConf.load(CONF / "data/ud_ewt.yaml").corpus)
    rows = [["split", "tokenizer", "token F1", "sentence F1"]]
    for split in ("val", "test"):
        for tokenizer in ("treebank", "spacy:en"):
            found = scores(paths[split], TextSplitter(tokenizer=tokenizer))
            rows.append([split, tokenizer, *(f"{score:.2f}" for score in found)])
    print(table(rows, left=2))
