"""Building one of the encoders of `transformers`, which is imported nowhere else."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from padless.errors import ConfigError
from padless.nn.subword_pooling import SubwordPooler

NEEDS_EXTRA = 'a transformer needs an extra: pip install ".[transformers]"'
MAY_NAME_CODE = ("auto_map", "implementation", "quantization")  # such as a kernel to download


class PicklableEncoder(SubwordPooler):
    """As part of a network it may be pickled, which the hooks that record its layers can't be."""

    def __getstate__(self) -> dict[str, Any]:
        tensors = {id(tensor): tensor for tensor in (*self.parameters(), *self.buffers())}
        model = copy.deepcopy(self.model, tensors)  # which are shared
        for part in model.modules():
            vars(part).pop("_output_capturing_hooks_installed", None)  # so they are added again
            for key, hook in list(part._forward_hooks.items()):
                if getattr(hook, "__name__", "") == "output_capturing_hook":
                    del part._forward_hooks[key]
        return super().__getstate__() | {"_modules": {"model": model}}


def load_encoder(
    config: Mapping[str, Any],
    source: str | None = None,
    weights: Mapping[str, Tensor] | None = None,
) -> Any:
    """One of `transformers`' own classes, with the weights of a name or folder, or those given."""
    with quiet_transformers() as transformers, torch.random.fork_rng(devices=[]):
        settings = transformers.AutoConfig.for_model(**without_code(config))
        model, found = transformers.MODEL_MAPPING[type(settings)].from_pretrained(
            source,
            config=settings,
            state_dict=weights and dict(weights),
            dtype=torch.float32,
            output_loading_info=True,
        )
    if hasattr(model, "pooler"):
        model.pooler = None  # it is for whole sentences, and DDP would wait for its gradient
    if missing := sorted({*found["missing_keys"]} & model.state_dict().keys()):
        raise ValueError(f"its weights lack {missing[0]}")
    return model


def without_code(config: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: without_code(value) if isinstance(value, Mapping) else value
        for key, value in config.items()
        if not any(part in str(key) for part in MAY_NAME_CODE)
    }


@contextmanager
def quiet_transformers() -> Iterator[Any]:
    """The library, without its report on the heads that a tagger has no use for."""
    try:
        import transformers
    except ImportError as error:
        raise ConfigError(NEEDS_EXTRA) from error
    logging = transformers.utils.logging
    level, hook = logging.get_verbosity(), logging.set_tqdm_hook(_no_bar)
    logging.set_verbosity_error()
    try:
        yield transformers
    finally:
        logging.set_verbosity(level)
        logging.set_tqdm_hook(hook)


def _no_bar(make: Any, arguments: tuple, options: dict[str, Any]) -> Any:
    return make(*arguments, **options | {"disable": True})
