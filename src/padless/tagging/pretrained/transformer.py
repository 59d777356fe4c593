"""Loading a Hugging Face encoder, and holding it as plain data that can be saved with a model."""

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
from padless.tagging.pretrained.hf_embeddings import model_name, without_double_word_prefix
from padless.tagging.pretrained.hf_encoder import (
    TrainableEncoder,
    load_encoder,
    load_tokenizer,
    quiet_transformers,
    without_code_keys,
)
from padless.tagging.pretrained.vectors import (
    TARGET_STD,
    build_tokenizer,
    check_tokenizer,
    subword_ids,
)

DEFAULT_LAYER_GROUPS = 3
DEFAULT_WINDOW = 512  # The maximum input length for a model that doesn't state one.
# These config keys describe the local installation instead of the model, so they aren't saved.
LOCAL_CONFIG_KEYS = ("_name_or_path", "transformers_version")


@dataclass(frozen=True, eq=False, repr=False)
class Transformer:
    """A pretrained encoder's config, tokenizer and weights: enough to rebuild it with no download.

    This is data, not an `nn.Module`. Its field names are the keys of a model's transformer.json.
    """

    source: str  # Its name on huggingface.co, or its folder's name.
    revision: str | None  # Its commit, if it came from huggingface.co.
    config: dict[str, Any]
    tokenizer: dict[str, Any]  # The content of a tokenizer.json.
    before: list[int]  # The ids of the special tokens that start each input, such as [CLS].
    after: list[int]  # The ids of the special tokens that end each input, such as [SEP].
    unknown: int  # The subword id for a word that tokenizes to nothing.
    window: int  # The maximum input length in subwords, including `before` and `after`.
    hidden_size: int
    layer_groups: int  # The layers are averaged in this many groups, which are concatenated.
    lr: float | None = None  # If set, the network fine-tunes its own copy of the weights.
    was_tuned: bool = False  # True if an earlier run fine-tuned these weights.
    mean: Sequence[float] = ()  # [width]: the network computes `(vector - mean) * scale`.
    scale: Sequence[float] = ()  # [width]
    weights: Mapping[str, Tensor] = field(default_factory=dict)

    @property
    def is_frozen(self) -> bool:
        return self.lr is None

    @property
    def width(self) -> int:
        """The size of the vector that each token gets."""
        return self.layer_groups * self.hidden_size

    def tokenize_words(self, words: Sequence[str]) -> Ragged:
        """Return each word's subword ids. Every word gets at least one."""
        return Ragged.from_lists(
            ids or [self.unknown] for ids in subword_ids(words, self._tokenizer)
        )

    def frozen_encoder(self, device: torch.device) -> SubwordPooler:
        """Return the encoder in eval mode. On a CPU it is built once, and shares `weights`."""
        return self._cpu_encoder if device.type == "cpu" else self._build_frozen().to(device)

    def trainable(self) -> SubwordPooler:
        """Return an encoder for fine-tuning, which has its own copy of `weights`."""
        weights = {name: weight.clone() for name, weight in self.weights.items()}
        model = load_encoder(self.config, weights=weights)
        return TrainableEncoder(model, self.layer_groups).train()

    def standardised(self, vectors: Tensor) -> "Transformer":
        """Return a copy whose `mean` and `scale` standardise each dimension of sample `vectors`.

        This matters because a few of a transformer's dimensions are far larger than the rest.
        """
        deviation, mean = torch.std_mean(vectors.double(), 0, correction=0)
        scale = TARGET_STD / deviation.clamp(min=0.01)
        return replace(self, mean=mean.float().tolist(), scale=scale.float().tolist())

    @cached_property
    def fingerprint(self) -> str:
        """A hash that is equal for transformers that turn a sentence into the same batch.

        A batch holds a frozen transformer's vectors, so its weights count. For a fine-tuned
        transformer a batch holds only subword ids, so only the tokenization counts.
        """
        tokenization = [self.tokenizer, self.before, self.after, self.unknown, self.window]
        model = (
            [self.config, self.layer_groups, checksum(self.weights)] if self.is_frozen else False
        )
        text = json.dumps([tokenization, model], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    @torch.no_grad()
    def check_runs(self) -> None:
        """Run the encoder on one subword. Raise `ValueError` if it fails, or a field doesn't fit.

        This is for a transformer that was read from a file, which may be damaged.
        """
        ids = torch.tensor([[*self.before, self.unknown, *self.after]])
        try:
            with quiet_transformers():
                encoder = self._cpu_encoder.model
                states = encoder(
                    input_ids=ids,
                    attention_mask=torch.ones_like(ids),
                    output_hidden_states=True,
                    return_dict=True,
                ).hidden_states
        except PadlessError:
            raise
        except Exception as error:  # The errors of `transformers` have no common base class.
            raise ValueError(f"the transformer can't be run: {_first_line(error)}") from error
        if self.hidden_size != encoder.config.hidden_size or self.layer_groups > len(states):
            raise ValueError("hidden_size or layer_groups doesn't fit the transformer's config")
        if not ids.numel() <= self.window <= (_max_positions(encoder) or self.window):
            raise ValueError(f"the transformer can't read a window of {self.window}")
        check_tokenizer(self.tokenize_words)
        num_embeddings = encoder.get_input_embeddings().num_embeddings
        # Most tokenizers store a dict from subword to id. A Unigram tokenizer stores a list, in
        # which a subword's position is its id.
        subwords = self.tokenizer["model"]["vocab"]
        ids_in_use = subwords.values() if isinstance(subwords, dict) else range(len(subwords))
        if not 0 <= max(ids_in_use, default=-1) < num_embeddings:
            raise ValueError(f"the tokenizer's ids don't fit the {num_embeddings} embeddings")

    def to_json(self) -> dict[str, Any]:
        """Return every field but the weights."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "weights"}

    def __getstate__(self) -> dict[str, Any]:
        """Leave the cached tokenizer and encoder out of a pickle. They are rebuilt on first use."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizer = build_tokenizer(self.tokenizer)
        # Tokenize "[SEP]" in a user's text like any other word, and not as the special token.
        tokenizer.encode_special_tokens = True
        return tokenizer

    @cached_property
    def _cpu_encoder(self) -> SubwordPooler:
        return self._build_frozen()

    def _build_frozen(self) -> SubwordPooler:
        model = load_encoder(self.config, weights=self.weights)
        return SubwordPooler(model, self.layer_groups).eval()


def load_transformer(model: str, layer_groups: int | None) -> Transformer:
    """Load the encoder `model`, a folder or a name on huggingface.co, and check that it works."""
    name = str(Path(model).expanduser()) if model.startswith("~") else model
    try:
        with quiet_transformers() as transformers:
            hf_config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            # In Hugging Face's cache, a model's folder is named after its commit.
            snapshot = Path(transformers.utils.cached_file(name, "config.json")).parent
        if hf_config.is_encoder_decoder:
            raise ValueError("it has a decoder too, and encoder-decoder models aren't supported")
        tokenizer = load_tokenizer(name, snapshot)
        config = without_code_keys(json.loads(hf_config.to_json_string(use_diff=False)))
        config = {key: value for key, value in config.items() if key not in LOCAL_CONFIG_KEYS}
        encoder = load_encoder(config, name)
        transformer = Transformer(
            source=model_name(name),
            revision=None if Path(name).is_dir() else snapshot.name,
            config=config,
            **_tokenization_fields(tokenizer, encoder),
            hidden_size=hf_config.hidden_size,
            layer_groups=layer_groups or min(DEFAULT_LAYER_GROUPS, hf_config.num_hidden_layers + 1),
            weights={key: weight.contiguous() for key, weight in encoder.state_dict().items()},
        )
        with quiet_transformers():
            _check_encoder(transformer, encoder)
    except PadlessError:
        raise
    except Exception as error:  # The errors of `transformers` have no common base class.
        raise ConfigError(
            f"transformer.model={model} must be a folder, or a name on huggingface.co, with a "
            "tokenizer and an encoder that the transformers library has built in: "
            f"{_first_line(error)}"
        ) from error
    return transformer


def _tokenization_fields(tokenizer: Any, encoder: Any) -> dict[str, Any]:
    """Return the fields of `Transformer` that say how words become the encoder's input ids."""
    # Given no tokenizer files, `transformers` makes a tokenizer that has only special tokens.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ValueError("it has no tokenizer files")
    num_embeddings = encoder.get_input_embeddings().num_embeddings
    if len(tokenizer) > num_embeddings:
        raise ValueError(
            f"its tokenizer has {len(tokenizer)} subwords, but its embedding table has only "
            f"{num_embeddings}"
        )
    # Tokenize one word, to see which special tokens come before and after a text.
    encoding = tokenizer("a", return_special_tokens_mask=True)
    ids = encoding["input_ids"]
    word_positions = [
        i for i, is_special in enumerate(encoding["special_tokens_mask"]) if not is_special
    ]
    max_positions = _max_positions(encoder)
    # A tokenizer that has no length limit reports a huge number.
    limits = [n for n in (tokenizer.model_max_length, max_positions) if n and 0 < n < 10**6]
    return {
        "tokenizer": without_double_word_prefix(json.loads(tokenizer.backend_tokenizer.to_str())),
        "before": ids[: word_positions[0]],
        "after": ids[word_positions[-1] + 1 :],
        "unknown": tokenizer.unk_token_id or 0,
        "window": int(min(limits, default=DEFAULT_WINDOW)),
    }


def _max_positions(encoder: Any) -> int | None:
    """Return the most subwords that the encoder can read at once, or None if it states no limit."""
    max_positions = getattr(encoder.config, "max_position_embeddings", 0) or 0
    position_table = getattr(getattr(encoder, "embeddings", None), "position_embeddings", None)
    padding_idx = getattr(position_table, "padding_idx", None)
    if padding_idx is not None:
        max_positions -= padding_idx + 1  # RoBERTa's position ids start after its padding index.
    return max_positions if max_positions > 0 else None


@torch.no_grad()
def _check_encoder(transformer: Transformer, encoder: Any) -> None:
    """Raise if the encoder has too few layers for `layer_groups`, or doesn't ignore padding."""
    num_layers = encoder.config.num_hidden_layers + 1  # The embedding layer counts as one.
    if transformer.layer_groups > num_layers:
        raise ConfigError(
            f"transformer.layer_groups can't be above the model's {num_layers} layers, "
            "which include its embedding layer"
        )
    # Run one short input with and without masked padding, and compare the outputs.
    row = [*transformer.before, 1, 2, *transformer.after]
    pooler = SubwordPooler(encoder, 1)
    positions = torch.arange(len(row))
    outputs = []
    for padding in (0, min(3, transformer.window - len(row))):
        ids = torch.tensor([row + [0] * padding])
        mask = torch.tensor([[1] * len(row) + [0] * padding])
        batch = SubwordBatch(ids, mask, positions, positions, torch.ones(len(row)))
        outputs.append(pooler([batch], len(row)))
    if not outputs[0].allclose(outputs[1], atol=1e-3):
        raise ValueError("padding changes its vectors, so they would depend on the batch")


def _first_line(error: Exception) -> str:
    """Return the start of an error's message, short enough to quote inside another message."""
    return (str(error).strip() or repr(error)).splitlines()[0][:300]
