"""`model.generate` for any prompt and format: on our forward where that gives the same result."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torch import Tensor

from absa_engine.backends.devices import seeded
from absa_engine.generate import options
from absa_engine.generate.look_ahead import LookAhead
from absa_engine.generate.stand_in import StandIn
from absa_engine.model_runtime import ModelRuntime
from absa_engine.models.sharding import is_whole
from absa_engine.models.wrappers import module_to_call


class _Unserved(Exception):
    """Says why a call goes to the model's own `generate`."""


def generate(
    runtime: ModelRuntime,
    config: Any,
    arguments: Mapping[str, Any],
    *,
    seed: int | None,
    strict: bool = True,
) -> Any:
    """`config` is the call's generation config, if any. Without a `seed`, draws are torch's.

    Unless `strict`, rows may be padded on either side, and any model runs on the engine's loop.
    """
    tensors = list(filter(torch.is_tensor, arguments.values()))
    with nullcontext() if seed is None or not tensors else seeded(tensors[0].device, seed):
        try:
            return _on_the_engine(runtime, config, arguments, strict)
        except _Unserved as unserved:
            reason = str(unserved)
        return _own_generate(runtime, reason)(generation_config=config, **arguments)


def _own_generate(runtime: ModelRuntime, reason: str) -> Callable[..., Any]:
    if runtime.live_model is None:
        raise ValueError(
            f"An engine from from_pretrained has no model.generate to turn to, and {reason}. "
            "Build it with Engine(model, tokenizer, ...)."
        )
    say_once(runtime.said, reason)
    own = module_to_call(runtime.live_model).generate
    return getattr(own, "original", own)  # `attach` may have replaced it


def say_once(said: set[str], reason: str) -> None:
    if reason not in said:
        said.add(reason)
        warnings.warn(f"The model's own generate runs, and not the engine: {reason}.", stacklevel=4)


def _on_the_engine(
    runtime: ModelRuntime, config: Any, arguments: Mapping[str, Any], strict: bool
) -> Any:
    stored, model_config = runtime.generation_config, runtime.model_config
    resolved = options.set_in(stored) | options.set_in(config) | dict(arguments)
    if names := options.beyond(options.ON_LOGITS, resolved):
        raise _Unserved(f"the call has {', '.join(names)}")
    ids = next((resolved[k] for k in ("inputs", "input_ids") if resolved.get(k) is not None), None)
    if not torch.is_tensor(ids) or ids.dim() != 2 or ids.is_floating_point() or not ids.numel():
        raise _Unserved("the call has no batch of input_ids")
    # Asked first, since the engine would wait for the other ranks of a sharded model.
    if strict and not is_whole(runtime.live_model):
        raise _Unserved("the model's weights are not whole on one device")
    with runtime.loop.alone() as runner:
        if strict and runner.model.in_lockstep:
            raise _Unserved("the engine has no faster forward for this model")
        look_ahead = LookAhead(runner, runtime)
        check = partial(_check_mask, model_config.is_encoder_decoder, strict)
        stand_in = StandIn(look_ahead, model_config, runner.model.backend.device, resolved, check)
        stand_in.generation_config = _without_hints(stored)
        kept = {k: v for k, v in arguments.items() if k not in (*options.HINTS, "labels")}
        with torch.inference_mode(False):  # so that the caller may change what is returned
            return stand_in.generate(generation_config=config and _without_hints(config), **kept)


def _without_hints(config: Any) -> Any:
    config = deepcopy(config)
    vars(config).update(dict.fromkeys(options.HINTS), use_cache=False)
    return config


def _check_mask(is_encoder_decoder: bool, strict: bool, mask: Tensor) -> None:
    """The engine skips padding. A model reads it unless it lies on the usual side."""
    is_real = mask.bool().cpu()
    if not is_real.any(1).all():
        raise _Unserved("a row is all padding")
    if strict and is_encoder_decoder and (is_real[:, 1:] > is_real[:, :-1]).any():
        raise _Unserved("the encoder's rows are padded on the left")
    if strict and not is_encoder_decoder and not is_real[:, -1].all():
        raise _Unserved("the rows are padded on the right")
