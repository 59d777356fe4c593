"""Running a frozen transformer on sentences directly, with no disk cache, as tagging does."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from padless.nn.subword_pooling import SubwordPooler
from padless.tagging.pretrained.subwords import Subwords


@dataclass
class UncachedVectors:
    """Computes the transformer vectors of a corpus's sentences each time that it is called."""

    subwords: Subwords
    encoder: SubwordPooler

    @torch.no_grad()
    def __call__(self, sentences: np.ndarray) -> Tensor:
        """Return the `[tokens, width]` vectors of the sentences with these indices, in order."""
        offsets = self.subwords.offsets
        device = self.encoder.model.device
        batches = [batch.to(device) for batch in self.subwords.windows(sentences)]
        num_tokens = int((offsets[sentences + 1] - offsets[sentences]).sum())
        return self.encoder(batches, num_tokens)
