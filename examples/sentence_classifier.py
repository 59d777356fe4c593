"""One label a sentence, from an LSTM's last state: python examples/sentence_classifier.py

It learns to say whether a sentence of the built-in sample has a pronoun.
"""

from collections import Counter
from importlib.resources import files

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence
from torch.utils.data import DataLoader

import padless

SAMPLE = files("padless") / "data" / "sample"
TRAIN, VAL = (
    list(padless.read(str(SAMPLE / f"{split}.tsv"), tag_column="upos"))
    for split in ("train", "val")
)
COUNTS = Counter(word.lower() for s in TRAIN for word in s.tokens)
# The 100 commonest words get ids from 1. Id 0 stands for every other word.
WORDS = {word: n for n, (word, _) in enumerate(COUNTS.most_common(100), start=1)}


def loader_for(sentences: list[padless.Sentence], shuffle: bool) -> DataLoader:
    words = [torch.tensor([WORDS.get(word.lower(), 0) for word in s.tokens]) for s in sentences]
    labels = [int("PRON" in (s.tags or ())) for s in sentences]
    dataset = list(zip(words, labels, strict=True))
    lengths = [len(ids) for ids in words]
    return padless.bucketed_loader(dataset, lengths, max_tokens=200, shuffle=shuffle)


class Classifier(nn.Module):
    """Classifies a sentence from the final hidden states of a BiLSTM."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(len(WORDS) + 1, 32)
        self.lstm = padless.nn.LSTM(32, 32, bidirectional=True)
        self.output = nn.Linear(64, 2)

    def forward(self, words: PackedSequence) -> Tensor:
        # With packed input, h_n is the state at each sentence's true end. With padded input, it
        # would be the state after the padding.
        _, (h_n, _) = self.lstm(words._replace(data=self.embedding(words.data)))
        return self.output(torch.cat([h_n[-2], h_n[-1]], dim=1))  # [sentences, classes]


if __name__ == "__main__":
    torch.manual_seed(0)
    model = Classifier()
    training, validation = loader_for(TRAIN, shuffle=True), loader_for(VAL, shuffle=False)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    for epoch in range(5):
        for words, labels in training:  # a PackedSequence, and a label for each sentence
            optimizer.zero_grad()
            F.cross_entropy(model(words), labels).backward()
            optimizer.step()
        with torch.no_grad():
            correct = torch.cat([model(words).argmax(1) == labels for words, labels in validation])
        print(f"epoch {epoch + 1}: validation accuracy {correct.float().mean():.1%}")
