"""Your own CNN-LSTM tagger, in a plain PyTorch loop: python examples/own_tagger.py"""

from importlib.resources import files

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pad_sequence

import padless

SAMPLE = files("padless") / "data" / "sample"
sentences = list(padless.read(str(SAMPLE / "train.tsv"), tag_column="upos"))
WORDS = {word: n for n, word in enumerate(sorted({w for s in sentences for w in s.tokens}))}
TAGS = {tag: n for n, tag in enumerate(sorted({t for s in sentences for t in s.tags or ()}))}
CHARS = {char: n for n, char in enumerate(sorted(set("".join(WORDS))), start=1)}  # 0 is padding


def encode(i: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """One sentence. `chars` is `[words, longest word]`, and the others are `[words]`."""
    tokens, tags = sentences[i].tokens, sentences[i].tags or ()
    words, labels = torch.tensor([WORDS[w] for w in tokens]), torch.tensor([TAGS[t] for t in tags])
    chars = pad_sequence([torch.tensor([CHARS[c] for c in w]) for w in tokens], batch_first=True)
    return words, labels, chars, torch.tensor([len(word) for word in tokens])


class Tagger(nn.Module):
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
        right = []
        for words, labels, chars, word_lengths in loader:  # each is a PackedSequence
            scores = model(words, chars.data, word_lengths.data)
            loss = crf(scores, labels) / len(labels.data)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            right.append(crf.decode(scores).data == labels.data)
        print(f"epoch {epoch + 1}: training accuracy {torch.cat(right).float().mean():.1%}")
