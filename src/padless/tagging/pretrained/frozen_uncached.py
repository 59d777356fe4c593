"""A frozen transformer's vectors with no cache, as for tagging."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from padless.nn.subword_pooling import SubwordPooler
from padless.tagging.pretrained.subwords import Subwords


@dataclass
class UncachedVectors:
    """Runs the transformer on the sentences that it is asked for."""

    subwords: Subwords
    reader: SubwordPooler

    @torch.no_grad()
    def __call__(self, sentences: np.ndarray) -> Tensor:  # -> [tokens, width]
        offsets, device = self.subwords.offsets, self.reader.model.device
        rectangles = [windows.to(device) for windows in self.subwords.windows(sentences)]
        return self.reader(rectangles, int((offsets[sentences + 1] - offsets[sentences]).sum()))
