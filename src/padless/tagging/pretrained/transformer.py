"""A pretrained transformer as plain data: all that it takes to build it again, with no download."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from padless.errors import ConfigError, PadlessError
from padless.nn.checksum import checksum
from padless.nn.ragged import Ragged
from padless.nn.subword_pooling import SubwordBatch, SubwordPooler
from padless.tagging.pretrained.hf_embeddings import name_of, without_double_word_prefix
from padless.tagging.pretrained.hf_encoder import (
    PicklableEncoder,
    load_encoder,
    quiet_transformers,
    without_code,
)
from padless.tagging.pretrained.vectors import SCALE, subword_ids, tokenizer_of

LAYER_GROUPS = 3
OF_THIS_MACHINE = ("_name_or_path", "transformers_version")
USUAL_WINDOW = 512  # for a model that states none


@dataclass(frozen=True, eq=False, repr=False)
class Transformer:
    source: str
    revision: str | None  # its commit, if it came from huggingface.co
    config: dict[str, Any]
    tokenizer: dict[str, Any]
    before: list[int]  # the subwords that open a window, such as [CLS]
    after: list[int]
    unknown: int  # stands for a word that gives no subwords
    window: int  # with `before` and `after`
    hidden_size: int
    layer_groups: int
    lr: float | None = None  # with one, the network has a copy of the weights, and trains it
    was_tuned: bool = False  # in an earlier run
    mean: Sequence[float] = ()  # [width]: these two standardise its vectors
    scale: Sequence[float] = ()
    weights: Mapping[str, Tensor] = field(default_factory=dict)

    @property
    def is_frozen(self) -> bool:
        return self.lr is None

    @property
    def width(self) -> int:
        return self.layer_groups * self.hidden_size

    def pieces(self, words: Sequence[str]) -> Ragged:
        """Each word's subwords: at least one."""
        return Ragged.from_lists(
            ids or [self.unknown] for ids in subword_ids(words, self._tokenizer)
        )

    def reader(self, device: torch.device) -> SubwordPooler:
        """A frozen one. On a CPU it shares `weights`."""
        return self._on_cpu if device.type == "cpu" else self._frozen().to(device)

    def trainable(self) -> SubwordPooler:
        weights = {name: weight.clone() for name, weight in self.weights.items()}
        return PicklableEncoder(self._encoder(weights), self.layer_groups).train()

    def standardised(self, vectors: Tensor) -> "Transformer":
        """A few of a transformer's values are far larger than the rest."""
        deviation, mean = torch.std_mean(vectors.double(), 0, correction=0)
        scale = SCALE / deviation.clamp(min=0.01)
        return replace(self, mean=mean.float().tolist(), scale=scale.float().tolist())

    @cached_property
    def fingerprint(self) -> str:
        """Equal for those that turn a sentence into the same batch."""
        reading = [self.tokenizer, self.before, self.after, self.unknown, self.window]
        frozen = self.is_frozen and [self.config, self.layer_groups, checksum(self.weights)]
        return hashlib.sha256(json.dumps([reading, frozen], sort_keys=True).encode()).hexdigest()

    def to_json(self) -> dict[str, Any]:
        """Everything but the weights."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "weights"}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizer = tokenizer_of(self.tokenizer)
        tokenizer.encode_special_tokens = True  # in a user's text, [SEP] is just a word
        return tokenizer

    @cached_property
    def _on_cpu(self) -> SubwordPooler:
        return self._frozen()

    def _frozen(self) -> SubwordPooler:
        return SubwordPooler(self._encoder(self.weights), self.layer_groups).eval()

    def _encoder(self, weights: Mapping[str, Tensor]) -> Any:
        try:
            return load_encoder(self.config, weights=weights)
        except (ValueError, LookupError, TypeError, RuntimeError) as error:
            raise ConfigError(f"the transformer can't be built: {_cause(error)}") from error


def load_transformer(model: str, layer_groups: int | None) -> Transformer:
    """`model` is a folder, or a name on huggingface.co."""
    name = str(Path(model).expanduser()) if model.startswith("~") else model
    try:
        with quiet_transformers() as transformers:
            settings = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            snapshot = Path(transformers.utils.cached_file(name, "config.json")).parent
        if settings.is_encoder_decoder:
            raise ValueError("it has a decoder too")
        config = without_code(json.loads(settings.to_json_string(use_diff=False)))
        config = {key: value for key, value in config.items() if key not in OF_THIS_MACHINE}
        encoder = load_encoder(config, name)
        transformer = Transformer(
            source=name_of(name),
            revision=None if Path(name).is_dir() else snapshot.name,
            config=config,
            **_reading(tokenizer, encoder),
            hidden_size=settings.hidden_size,
            layer_groups=layer_groups or min(LAYER_GROUPS, settings.num_hidden_layers + 1),
            weights={key: w.contiguous() for key, w in encoder.state_dict().items()},
        )
        _try_out(transformer, encoder)
    except PadlessError:
        raise
    except Exception as error:  # the library's errors have no common base
        raise ConfigError(
            f"transformer.model={model} must be a folder, or a name on huggingface.co, with an "
            f"encoder that transformers has built in, and its tokenizer: {_cause(error)}"
        ) from error
    return transformer


def _reading(tokenizer: Any, encoder: Any) -> dict[str, Any]:
    """How text gets into the encoder."""
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # as transformers makes one of nothing
        raise ValueError("it has no tokenizer files")
    if len(tokenizer) > (rows := encoder.get_input_embeddings().num_embeddings):
        raise ValueError(f"its tokenizer has {len(tokenizer)} subwords, and its table {rows}")
    marked = tokenizer("a", return_special_tokens_mask=True)
    ids, inner = (
        marked["input_ids"],
        [n for n, s in enumerate(marked["special_tokens_mask"]) if not s],
    )
    limits = [tokenizer.model_max_length, getattr(encoder.config, "max_position_embeddings", 0)]
    positions = getattr(getattr(encoder, "embeddings", None), "position_embeddings", None)
    if (padding := getattr(positions, "padding_idx", None)) is not None:
        limits[1] -= padding + 1  # RoBERTa counts positions from there
    return {
        "tokenizer": without_double_word_prefix(json.loads(tokenizer.backend_tokenizer.to_str())),
        "before": ids[: inner[0]],
        "after": ids[inner[-1] + 1 :],
        "unknown": tokenizer.unk_token_id or 0,
        "window": min((int(n) for n in limits if n and 0 < n < 10**6), default=USUAL_WINDOW),
    }


@torch.no_grad()
def _try_out(transformer: Transformer, encoder: Any) -> None:
    if transformer.layer_groups > (layers := encoder.config.num_hidden_layers + 1):
        raise ConfigError(f"transformer.layer_groups can't be above the model's {layers} layers")
    row, reader = [*transformer.before, 1, 2, *transformer.after], SubwordPooler(encoder, 1)
    cells, vectors = torch.arange(len(row)), []
    for padding in (0, min(3, transformer.window - len(row))):
        ids, mask = torch.tensor([[row + [0] * padding], [[1] * len(row) + [0] * padding]])
        vectors.append(
            reader([SubwordBatch(ids, mask, cells, cells, torch.ones(len(row)))], len(row))
        )
    if not vectors[0].allclose(vectors[1], atol=1e-3):
        raise ValueError("padding changes its vectors, so they would depend on the batch")


def _cause(error: Exception) -> str:
    return (str(error).strip() or repr(error)).splitlines()[0][:300]
