"""A sequence-to-sequence model with no padding on either side: python examples/encoder_decoder.py

It learns to copy a sequence of digits without its zeros, so a target has a length of its own.
"""

import random

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

import padless

START, END = 10, 11  # The ids 0 to 9 are the digits.
LONGEST = 6


def make_item() -> dict[str, list[int]]:
    source = random.choices([0, 0, 0, *range(10)], k=random.randint(1, LONGEST))
    answer = [digit for digit in source if digit != 0]
    # In training, the decoder reads the correct previous token, and predicts the next one.
    return {"source": source, "previous": [START, *answer], "target": [*answer, END]}


class EncoderDecoder(nn.Module):
    """One GRU reads the source. Its final state starts a second GRU, which writes the target."""

    def __init__(self, size: int = 96) -> None:
        super().__init__()
        self.embedding = nn.Embedding(END + 1, size)
        self.encoder = padless.nn.GRU(size, size)
        self.decoder = padless.nn.GRU(size, size)
        self.output = nn.Linear(size, END + 1)

    def forward(self, source: PackedSequence, previous: PackedSequence) -> Tensor:
        """Return the logits, `[target tokens, vocabulary]`, in the order of `previous.data`."""
        # Each field is sorted by its own lengths. `state` is always in the batch's order, though,
        # so every target starts from the state of its own source.
        _, state = self.encoder(source._replace(data=self.embedding(source.data)))
        hidden, _ = self.decoder(previous._replace(data=self.embedding(previous.data)), state)
        return self.output(hidden.data)

    @torch.no_grad()
    def generate(self, source: list[int]) -> list[int]:
        """Decode one source greedily, by feeding each predicted token back in."""
        _, state = self.encoder(self.embedding(torch.tensor(source)))
        tokens = [START]
        while tokens[-1] != END and len(tokens) <= LONGEST + 1:
            hidden, state = self.decoder(self.embedding(torch.tensor(tokens[-1:])), state)
            tokens.append(int(self.output(hidden).argmax()))
        return tokens[1:]


if __name__ == "__main__":
    random.seed(0)
    torch.manual_seed(0)
    training, validation = ([make_item() for _ in range(size)] for size in (4000, 200))
    lengths = [len(item["source"]) for item in training]
    loader = padless.bucketed_loader(
        training, lengths, max_sentences=32, own_length=["previous", "target"]
    )
    model = EncoderDecoder()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)

    for epoch in range(5):
        for batch in loader:
            optimizer.zero_grad()
            # `previous` and `target` have the same lengths, so their rows are in the same order.
            logits = model(batch["source"], batch["previous"])
            F.cross_entropy(logits, batch["target"].data).backward()
            optimizer.step()
        correct = sum(model.generate(item["source"]) == item["target"] for item in validation)
        print(f"epoch {epoch + 1}: whole sequences correct {correct / len(validation):.1%}")
