"""Your own CNN-LSTM tagger, in a plain PyTorch loop: python examples/own_tagger.py"""

from collections.abc import Iterable
from importlib.resources import files

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pad_sequence

import padless

SAMPLE = files("padless") / "data" / "sample"
sentences = list(padless.read(str(SAMPLE / "train.tsv"), tag_column="upos"))


def make_ids(items: Iterable[str], start: int = 0) -> dict[str, int]:
    """Give each distinct item an id, counting from `start`."""
    return {item: index for index, item in enumerate(sorted(set(items)), start)}


WORDS = make_ids(word for sentence in sentences for word in sentence.tokens)
TAGS = make_ids(tag for sentence in sentences for tag in sentence.tags or ())
CHARS = make_ids("".join(WORDS), start=1)  # Id 0 is padding.


def encode(i: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return sentence `i` as word ids, tag ids, character ids and word lengths.

    The character ids are `[words, longest word]`, and the other three are `[words]`.
    """
    tokens, tags = sentences[i].tokens, sentences[i].tags or ()
    words = torch.tensor([WORDS[word] for word in tokens])
    labels = torch.tensor([TAGS[tag] for tag in tags])
    chars = pad_sequence([torch.tensor([CHARS[c] for c in w]) for w in tokens], batch_first=True)
    return words, labels, chars, torch.tensor([len(word) for word in tokens])


class Tagger(nn.Module):
    """Word embeddings and a character CNN, then a BiLSTM, then logits for each token."""

    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(len(WORDS), 50)
        self.chars = padless.nn.CharCNN(len(CHARS) + 1, filters=50)
        self.lstm = padless.nn.LSTM(100, 100, bidirectional=True)
        self.output = nn.Linear(200, len(TAGS))

    def forward(self, words: PackedSequence, chars: Tensor, word_lengths: Tensor) -> PackedSequence:
        # A PackedSequence's `data` has a row for each real token, so most layers take it as it is.
        vectors = torch.cat([self.words(words.data), self.chars(chars, word_lengths)], dim=1)
        hidden, _ = self.lstm(words._replace(data=vectors))
        return hidden._replace(data=self.output(hidden.data))


if __name__ == "__main__":
    torch.manual_seed(0)
    dataset = [encode(i) for i in range(len(sentences))]
    loader = padless.bucketed_loader(dataset, [len(s.tokens) for s in sentences], max_tokens=200)
    model, crf = Tagger(), padless.nn.CRF(len(TAGS))
    optimizer = torch.optim.Adam([*model.parameters(), *crf.parameters()], lr=0.005)

    for epoch in range(4):
        correct = []
        for words, labels, chars, word_lengths in loader:  # each is a PackedSequence
            logits = model(words, chars.data, word_lengths.data)
            loss = crf(logits, labels) / len(labels.data)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            correct.append(crf.decode(logits).data == labels.data)
        print(f"epoch {epoch + 1}: training accuracy {torch.cat(correct).float().mean():.1%}")
