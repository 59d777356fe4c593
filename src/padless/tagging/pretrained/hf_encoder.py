"""Building a Hugging Face encoder. This is the only module that imports `transformers`."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from padless.errors import ConfigError
from padless.nn.subword_pooling import SubwordPooler

NEEDS_EXTRA = 'a transformer needs an extra package: pip install ".[transformers]"'
# A config key that contains one of these can name code to run, such as a kernel to download.
CODE_KEY_PARTS = ("auto_map", "implementation", "quantization")


class PicklableEncoder(SubwordPooler):
    """A `SubwordPooler` that can be pickled, as a network that fine-tunes a transformer may be.

    `transformers` records hidden states with forward hooks, and those hooks can't be pickled.
    """

    def __getstate__(self) -> dict[str, Any]:
        """Return the state to pickle, with a copy of the model that lacks the recording hooks."""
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


def load_encoder(
    config: Mapping[str, Any],
    source: str | None = None,
    weights: Mapping[str, Tensor] | None = None,
) -> Any:
    """Build the encoder that `config` describes, using only classes built into `transformers`.

    Its weights come from `source` (a folder, or a name on huggingface.co) or from `weights`.
    """
    # Building a model may draw random numbers, which must not change the caller's random state.
    with quiet_transformers() as transformers, torch.random.fork_rng(devices=[]):
        hf_config = transformers.AutoConfig.for_model(**without_code_keys(config))
        model, loading_info = transformers.MODEL_MAPPING[type(hf_config)].from_pretrained(
            source,
            config=hf_config,
            state_dict=None if weights is None else dict(weights),
            dtype=torch.float32,
            output_loading_info=True,
        )
    if hasattr(model, "pooler"):
        # Tagging doesn't use the sentence-level pooler, and DDP would wait for its gradient.
        model.pooler = None
    if missing := sorted(set(loading_info["missing_keys"]) & model.state_dict().keys()):
        raise ValueError(f"its weights lack {missing[0]}")
    return model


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
