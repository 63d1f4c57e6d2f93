"""Detects changes to a Hugging Face model that our forward would not reproduce.

Our forward reads a model's weights and calls few of its modules. It would miss a hook, a patch or a
replaced layer, so it serves only a model that is built as its config says, with known additions.
"""

import inspect
import sys
from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import nn
from torch.nn.modules import module as torch_module

from absa_engine.models.wrappers import all_modules, other_peft_methods

_LIBRARIES = ("torch", "transformers", "peft", "accelerate", "bitsandbytes", "kernels")
# The other kinds change their frequencies with the length of the sequence.
_FIXED_ROPE_TYPES = ("default", "linear", "llama3", "yarn")
_EXACT_ATTENTION = ("eager", "sdpa", "flex_attention", "flash_attention", "kernels-community/")
_HELPERS = ("apply_rotary_pos_emb", "rotate_half", "eager_attention_forward", "create_causal_mask")
# Hooks for gradients and `output_hidden_states`, which change no activation.
_IDLE_HOOKS = ("make_inputs_require_grad", "make_inputs_require_grads", "output_capturing_hook")

# A freshly built model's modules: name -> (class, `is_causal` if it has one).
_Blueprint = dict[str, tuple[type, object]]
_blueprints: dict[tuple[type, str], _Blueprint] = {}


def deviation(model: Any) -> str | None:
    """The first reason why our forward may differ from the model's own, in words."""
    return next(chain(_in_config(model.config), _in_layers(model), _in_code(model)), None)


def _in_config(config: Any) -> Iterator[str]:
    rope_type = (getattr(config, "rope_parameters", None) or {}).get("rope_type", "default")
    if rope_type not in _FIXED_ROPE_TYPES:
        yield f"it has {rope_type} rope scaling"
    allowed = (None,) if config.is_encoder_decoder else (None, True)
    if getattr(config, "is_causal", None) not in allowed:
        yield f"its config sets is_causal={config.is_causal}"
    if not (config._attn_implementation or "eager").startswith(_EXACT_ATTENTION):
        yield f"its attention is {config._attn_implementation}"
    layer_types = set(getattr(config, "layer_types", None) or ())
    if len(layer_types) > 1:
        yield "it mixes sliding and full attention"
    # Transformers' KV cache applies a sliding window even if the model's masks ignore it.
    masks_window = config.model_type in ("mistral", "qwen2", "qwen3")
    for name in ("attention_chunk_size", *([] if masks_window else ["sliding_window"])):
        if getattr(config, name, None):
            yield f"its config sets {name}"


def _in_layers(model: Any) -> Iterator[str]:
    for method in other_peft_methods(model):
        yield f"it has a {method} adapter"
    blueprint, waiting, visited = _blueprint(model), [("", model)], 0
    while waiting:
        name, module = waiting.pop()
        if name not in blueprint:
            yield f"{name} is not in its config"
        elif (type(module), vars(module).get("is_causal")) == blueprint[name]:
            children = {f"{name}.{key}".lstrip("."): sub for key, sub in module._modules.items()}
            waiting += [(path, child) for path, child in children.items() if child is not None]
        elif not _is_allowed_substitute(module, name, blueprint[name][0]):
            yield f"{name} has been changed"
        visited += 1
    if visited < len(blueprint):
        yield "it lacks layers that its config names"


def _is_allowed_substitute(module: nn.Module, name: str, original: type) -> bool:
    """Our forward calls the linear layers and token embeddings, so these may be adapted."""
    is_called = original in (nn.Linear, nn.Embedding) or name.endswith(("embed_tokens", "shared"))
    variants = getattr(module, "lora_variant", {}).values()
    return (
        is_called
        and (type(module) is nn.Embedding or _package(type(module)) in ("peft", "bitsandbytes"))
        and all(type(variant).__name__.startswith("Dora") for variant in variants)
    )


def _blueprint(model: Any) -> _Blueprint:
    key = type(model), repr(vars(model.config))
    if key not in _blueprints:
        with torch.device("meta"):
            fresh = type(model)(deepcopy(model.config))
        modules = fresh.named_modules(remove_duplicate=False)
        _blueprints[key] = {name: (type(sub), vars(sub).get("is_causal")) for name, sub in modules}
    return _blueprints[key]


def _in_code(model: Any) -> Iterator[str]:
    if torch_module._global_forward_hooks or torch_module._global_forward_pre_hooks:
        yield "a global forward hook is set"
    helpers = vars(sys.modules[type(model).__module__])
    for name in helpers.keys() & _HELPERS:
        if not all(_package(layer) in _LIBRARIES for layer in _wrapped(helpers[name])):
            yield f"{name} is patched"
    classes = set()
    for module in all_modules(model):
        hooks = *module._forward_hooks.values(), *module._forward_pre_hooks.values()
        if hooks and not all(map(_is_idle, hooks)):
            yield f"{_name_of(module, model)} has a forward hook"
        if "forward" in vars(module) or type(module) not in classes:
            classes.add(type(module))
            if not _has_stock_forward(module):
                yield f"{_name_of(module, model)} has a patched forward"


def _name_of(module: nn.Module, model: nn.Module) -> str:
    return next(name for name, one in model.named_modules() if one is module) or "it"


def _is_idle(hook: Any) -> bool:
    offloads = getattr(hook, "__module__", None) == "trl.models.activation_offloading"
    return offloads or getattr(hook, "__name__", None) in _IDLE_HOOKS


def _has_stock_forward(module: nn.Module) -> bool:
    """Wrappers from known libraries, for autocast, device placement or the loss, are allowed."""
    placement = vars(module).get("_hf_hook")
    if placement is not None and type(placement).__name__ != "AlignDevicesHook":
        return False
    functions = list(_wrapped(module.forward))
    are_known = all(_package(function) in (*_LIBRARIES, "trl") for function in functions)
    return are_known and functions[-1] is inspect.unwrap(type(module).forward)


def _wrapped(function: Any) -> Iterator[Any]:
    """A function, the one that it wraps, and so on."""
    while function is not None:
        yield (function := getattr(function, "__func__", function))
        # TRL's wrapper names the class's forward, but calls whichever the model had before.
        inner = inspect.getclosurevars(function).nonlocals if _package(function) == "trl" else {}
        function = inner.get("original_forward") or getattr(function, "__wrapped__", None)


def _package(code: Any) -> str:
    """Where a function or class was defined. `functools.wraps` overwrites only `__module__`."""
    if isinstance(code, partial):
        code = code.func
    if inspect.isfunction(code):
        return code.__globals__.get("__name__", "").partition(".")[0]
    return (code if isinstance(code, type) else type(code)).__module__.partition(".")[0]
