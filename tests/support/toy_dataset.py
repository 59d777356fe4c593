"""A small dataset for `bucketed_loader`. Each item is a sequence and its index."""

import torch

LENGTHS = [1 + number % 7 for number in range(50)]
DATASET = [(torch.full([length], number), number) for number, length in enumerate(LENGTHS)]


def indices_per_batch(loader):
    return [batch[1].tolist() for batch in loader]
