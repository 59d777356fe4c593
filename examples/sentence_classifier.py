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
WORDS = {word: n for n, (word, _) in enumerate(COUNTS.most_common(100), start=1)}  # 0 is any other


def loader_for(sentences: list[padless.Sentence], shuffle: bool) -> DataLoader:
    words = [torch.tensor([WORDS.get(word.lower(), 0) for word in s.tokens]) for s in sentences]
    labels = [int("PRON" in (s.tags or ())) for s in sentences]
    dataset, lengths = list(zip(words, labels, strict=True)), list(map(len, words))
    return padless.bucketed_loader(dataset, lengths, max_tokens=200, shuffle=shuffle)


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Embedding(len(WORDS) + 1, 32)
        self.lstm = padless.nn.LSTM(32, 32, bidirectional=True)
        self.output = nn.Linear(64, 2)

    def forward(self, words: PackedSequence) -> Tensor:
        # Packed, each direction stops at its sentence's true end. Padded, h_n would be of padding.
        _, (h_n, _) = self.lstm(words._replace(data=self.table(words.data)))
        return self.output(torch.cat([h_n[-2], h_n[-1]], dim=1))  # [sentences, classes]


if __name__ == "__main__":
    torch.manual_seed(0)
    model, training, validation = Classifier(), loader_for(TRAIN, True), loader_for(VAL, False)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    for epoch in range(5):
        for words, labels in training:  # a PackedSequence, and a label for each sentence
            optimizer.zero_grad()
            F.cross_entropy(model(words), labels).backward()
            optimizer.step()
        with torch.no_grad():
            right = torch.cat([model(words).argmax(1) == labels for words, labels in validation])
        print(f"epoch {epoch + 1}: validation accuracy {right.float().mean():.1%}")
