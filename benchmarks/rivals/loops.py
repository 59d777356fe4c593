"""Two plain PyTorch training loops at the reference sizes, for `steps.py`.

textbook  random batches, characters padded to the longest word, torch's packing, default Adam
careful   sorted batches, words cut to 20 characters, the fused padded LSTM, fused Adam; inexact
"""

import re
from collections import defaultdict
from collections.abc import Callable
from itertools import count

import torch
import torch.nn.functional as F
from rivals.common import Sentence
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence


class Tagger(nn.Module):
    def __init__(self, words: int, characters: int, tags: int, packs: bool) -> None:
        super().__init__()
        self.packs = packs
        self.words = nn.Embedding(words, 100, padding_idx=0)
        self.characters = nn.Embedding(characters, 30, padding_idx=0)
        self.convolution = nn.Conv1d(30, 50, 3, padding=1)
        self.lstm = nn.LSTM(150, 200, bidirectional=True, batch_first=True)
        self.dropout = nn.Dropout(0.33)
        self.output = nn.Linear(400, tags)

    def forward(self, words: Tensor, characters: Tensor, lengths: list[int]) -> Tensor:
        spelled = self.convolution(self.characters(characters.flatten(0, 1)).transpose(1, 2))
        x = torch.cat([self.words(words), spelled.max(2).values.unflatten(0, words.shape)], 2)
        x = self.dropout(x)
        if self.packs:
            packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
            x = pad_packed_sequence(self.lstm(packed)[0], batch_first=True)[0]
        else:
            x = self.lstm(x)[0]
        return self.output(self.dropout(x))


def training_step(train: list[Sentence], careful: bool) -> Callable[[list[Sentence]], None]:
    word_ids, character_ids, tag_ids = (defaultdict(count(1).__next__) for _ in range(3))

    def encode(words: list[str], tags: list[str]) -> tuple[Tensor, Tensor, Tensor]:
        keys = [re.sub(r"\d", "0", word.lower()) for word in words]  # padless folds words so too.
        spelled = [[character_ids[c] for c in word[: 20 if careful else None]] for word in words]
        width = max(map(len, spelled))
        return (
            torch.tensor([word_ids[key] for key in keys]),
            torch.tensor([row + [0] * (width - len(row)) for row in spelled]),
            torch.tensor([tag_ids[tag] - 1 for tag in tags]),
        )

    encoded = {id(sentence): encode(*sentence) for sentence in train}  # This is not timed.
    model = Tagger(len(word_ids) + 1, len(character_ids) + 1, len(tag_ids), packs=not careful)
    optimizer = torch.optim.Adam(model.parameters(), 3e-3, fused=careful or None)

    def step(batch: list) -> None:
        words, spelled, tags = zip(*(encoded[id(sentence)] for sentence in batch), strict=True)
        width = max(rows.shape[1] for rows in spelled)
        characters = pad_sequence(
            [F.pad(rows, (0, width - rows.shape[1])) for rows in spelled], True
        )
        scores = model(pad_sequence(list(words), True), characters, list(map(len, words)))
        gold = pad_sequence(list(tags), True, padding_value=-100)
        F.cross_entropy(scores.flatten(0, 1), gold.flatten()).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 5.0)
        optimizer.step()
        optimizer.zero_grad()

    return step
