"""Loading a Hugging Face encoder and its tokenizer. No other module imports `transformers`."""

import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from padless.errors import ConfigError
from padless.nn.subword_pooling import SubwordBatch, SubwordPooler

NEEDS_EXTRA = 'a transformer needs an extra package: pip install ".[transformers]"'
# A config key that contains one of these can name code to run, such as a kernel to download.
CODE_KEY_PARTS = ("auto_map", "implementation", "quantization")
# Unless this environment variable is set, loading a model that has only .bin weights asks
# huggingface.co to convert them, which opens a pull request on the model's repository.
NO_CONVERSION = "DISABLE_SAFETENSORS_CONVERSION"


class TrainableEncoder(SubwordPooler):
    """A `SubwordPooler` for a network that fine-tunes it: it works under DDP and can be pickled."""

    def forward(self, batches: Sequence[SubwordBatch], num_tokens: int) -> Tensor:
        """Return `[num_tokens, output_size]`, and let DDP finish a step with unused weights."""
        vectors = super().forward(batches, num_tokens)
        if self.training and dist.is_available() and dist.is_initialized():
            return _ReachAllWeights.apply(vectors, *self.parameters())
        return vectors

    def __getstate__(self) -> dict[str, Any]:
        """Return the state to pickle, without the hooks with which `transformers` records states.

        Those forward hooks can't be pickled, so the state holds a copy of the model without them.
        """
        # Listing the tensors in deepcopy's memo makes the copy share them, instead of copying them.
        memo = {id(tensor): tensor for tensor in (*self.parameters(), *self.buffers())}
        model = copy.deepcopy(self.model, memo)
        for module in model.modules():
            # Without this flag, `transformers` installs the hooks again after unpickling.
            vars(module).pop("_output_capturing_hooks_installed", None)
            for key, hook in list(module._forward_hooks.items()):
                if getattr(hook, "__name__", "") == "output_capturing_hook":
                    del module._forward_hooks[key]
        return super().__getstate__() | {"_modules": {"model": model}}


class _ReachAllWeights(torch.autograd.Function):
    """Returns `vectors`, and makes the backward pass visit `weights` without adding any gradient.

    DDP waits until the backward pass has visited every weight. But some models never use some of
    theirs (Longformer's global attention), and others skip layers at random (LayerDrop).
    """

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, *weights: Tensor) -> Tensor:
        ctx.num_weights = len(weights)
        return vectors.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return gradient, *[None] * ctx.num_weights


def load_tokenizer(source: str, folder: Path) -> Any:
    """Load the fast tokenizer of the model `source`, whose files are, or will be, in `folder`."""
    with quiet_transformers() as transformers:
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        except Exception as error:
            # Without these two packages, `transformers` wrongly asks for tiktoken.
            utils = transformers.utils
            has_packages = utils.is_sentencepiece_available() and utils.is_protobuf_available()
            if any(folder.glob("*.model")) and not has_packages:
                raise ConfigError(
                    f"transformer.model={source} has a SentencePiece tokenizer, which needs the "
                    'packages sentencepiece and protobuf: pip install ".[transformers]"'
                ) from error
            raise
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise ConfigError(
            f"transformer.model={source} has a tokenizer that is written in Python "
            f"({type(tokenizer).__name__}), which can't be saved with the tagger. Choose a model "
            "with a fast tokenizer, such as FacebookAI/roberta-base or FacebookAI/xlm-roberta-base."
        )
    return tokenizer


def load_encoder(
    config: Mapping[str, Any],
    source: str | None = None,
    weights: Mapping[str, Tensor] | None = None,
) -> Any:
    """Build the encoder that `config` describes, using only classes built into `transformers`.

    Its weights come from `source` (a folder, or a name on huggingface.co) or from `weights`.
    """
    # Building a model may draw random numbers, which must not change the caller's random state.
    with quiet_transformers() as transformers, torch.random.fork_rng(devices=[]), _no_conversion():
        hf_config = transformers.AutoConfig.for_model(**without_code_keys(config))
        model, loading_info = transformers.MODEL_MAPPING[type(hf_config)].from_pretrained(
            source,
            config=hf_config,
            state_dict=None if weights is None else dict(weights),
            dtype=torch.float32,
            output_loading_info=True,
            # Otherwise, on a GPU, each `train()` or `eval()` downloads kernels and runs them.
            use_kernels=False,
        )
    if getattr(model, "pooler", None) is not None:
        # Tagging doesn't use the sentence-level pooler. Some models call it even if it is None.
        model.pooler = nn.Identity()
    if missing := sorted(set(loading_info["missing_keys"]) & model.state_dict().keys()):
        raise ValueError(f"its weights lack {missing[0]}")
    # A published model has pretraining heads that are left over. Weights that we saved have none.
    if weights is not None and (unexpected := sorted(loading_info["unexpected_keys"])):
        raise ValueError(f"its config has no place for the weight {unexpected[0]}")
    return model


@contextmanager
def _no_conversion() -> Iterator[None]:
    """Set `NO_CONVERSION` inside the block, unless the user has set it."""
    is_users = NO_CONVERSION in os.environ
    os.environ.setdefault(NO_CONVERSION, "1")
    try:
        yield
    finally:
        if not is_users:
            os.environ.pop(NO_CONVERSION, None)


def without_code_keys(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return a Hugging Face config without the keys, at any depth, that could name code to run."""
    return {
        key: without_code_keys(value) if isinstance(value, Mapping) else value
        for key, value in config.items()
        if not any(part in str(key) for part in CODE_KEY_PARTS)
    }


@contextmanager
def quiet_transformers() -> Iterator[Any]:
    """Import and yield `transformers`, with its warnings and progress bars off inside the block.

    The library would otherwise report the pretraining heads that a tagger doesn't load.
    """
    try:
        import transformers
    except ImportError as error:
        raise ConfigError(NEEDS_EXTRA) from error
    logging = transformers.utils.logging
    previous_level = logging.get_verbosity()
    previous_hook = logging.set_tqdm_hook(_disabled_progress_bar)
    logging.set_verbosity_error()
    try:
        yield transformers
    finally:
        logging.set_verbosity(previous_level)
        logging.set_tqdm_hook(previous_hook)


def _disabled_progress_bar(make_bar: Any, arguments: tuple, options: dict[str, Any]) -> Any:
    return make_bar(*arguments, **(options | {"disable": True}))
