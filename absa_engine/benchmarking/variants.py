"""One way to run the engine in a comparison, as in `hybrid:threshold=0.3,dtype=bfloat16`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import Any

from absa_engine.core.request import BATCH_SIZE, Options
from absa_engine.core.strategy import Strategy
from absa_engine.runtime import checked_strategy
from absa_engine.schema import Prediction
from absa_engine.strategies.beam import Beam
from absa_engine.strategies.consensus import SUPPORT, Consensus
from absa_engine.strategies.greedy import Greedy
from absa_engine.strategies.hybrid import Hybrid
from absa_engine.strategies.multi_view import MultiView
from absa_engine.strategies.sampling import Sample, SelfConsistency
from absa_engine.strategies.thresholds import name_of

_KINDS = Greedy, Sample, Beam, SelfConsistency, MultiView, Hybrid, Consensus
_STRATEGIES: dict[str, Any] = {name_of(kind()): kind for kind in _KINDS}
_DECODING = ("constraint", "min_confidence", "batch_size", "max_new_tokens", "seed")
_CHECKED = ("constraint", "batch_size", "max_new_tokens")
_DEFAULTS: dict[str, Any] = {"min_confidence": 0.0, "seed": 0, "batch_size": BATCH_SIZE}
_LOADING = ("dtype", "quantize", "device", "graphs", "max_cache_tokens")
# Of the settings that nothing else checks before it uses them.
_TYPES: dict[str, Any] = {"seed": int, "max_cache_tokens": int | None, "graphs": bool}
_WORDS = {"none": None, "true": True, "false": False}


@dataclass(frozen=True)
class Variant:
    name: str
    decoding: Mapping[str, Any]  # arguments of Engine.extract, with the strategy
    loading: Mapping[str, Any] = field(default_factory=dict)  # changes to from_pretrained's
    note: str = ""

    def under(self, options: Mapping[str, Any]) -> "Variant":
        """With `options` where it has no setting of its own. By default nothing is filtered."""
        decoding = {**_DEFAULTS, **options, **self.decoding}
        Options(**{name: decoding[name] for name in _CHECKED if name in decoding})  # fail early
        strategy = decoding["strategy"]
        is_unset = isinstance(strategy, Consensus) and strategy.support is None
        if is_unset and decoding["min_confidence"] == 0:  # or a calibrated one would keep all
            decoding["strategy"] = replace(strategy, support=SUPPORT)
        return replace(self, decoding=decoding)

    @property
    def samples(self) -> bool:
        return self.decoding["strategy"].needs.sampler is not None


def as_variant(entry: str | Strategy[Prediction] | Variant) -> Variant:
    if isinstance(entry, Variant):
        return entry
    if isinstance(entry, str):
        return _parse(entry)
    usual = vars(type(strategy := checked_strategy(entry))())
    changes = ",".join(f"{k}={v}" for k, v in vars(strategy).items() if v != usual[k])
    return Variant(f"{name_of(strategy)}:{changes}".rstrip(":"), {"strategy": strategy})


def _parse(spec: str) -> Variant:
    name, _, rest = spec.partition(":")
    if not (kind := _STRATEGIES.get(name.strip().lower().replace("_", "-"))):
        raise ValueError(f"Unknown strategy {name!r}. Choose one of: {', '.join(_STRATEGIES)}.")
    own = [setting.name for setting in fields(kind)]
    settings: dict[str, Any] = {}
    # A comma within a value, as in views=AOCS,OACS, has no `name=` after it.
    for setting in re.split(r"[,:]\s*(?=[\w-]+=)", rest) if rest else ():
        key, _, text = (part.strip() for part in setting.partition("="))
        key = key.replace("-", "_")
        if key not in (known := [*own, *_DECODING, *_LOADING]) or not text:
            raise ValueError(
                f"Cannot read {setting!r} in {spec!r}. Write {name}:setting=value,setting=value "
                f"with any of: {', '.join(known)}."
            )
        if key in settings:
            raise ValueError(f"{spec!r} gives {key} twice.")
        settings[key] = _value(key, text)
    strategy, decoding, loading = (
        {key: settings[key] for key in keys if key in settings}
        for keys in (own, _DECODING, _LOADING)
    )
    return Variant(spec, {"strategy": kind(**strategy), **decoding}, loading)


def _value(key: str, text: str) -> Any:
    value: Any = text if key == "constraint" else _WORDS.get(text.lower(), text)
    for kind in (float, int):  # the last that can read it holds
        with suppress(ValueError):
            value = kind(text)
    if not isinstance(value, _TYPES.get(key, object)):
        raise ValueError(f"{key} cannot be {text!r}.")
    return text.split(",") if key == "views" and isinstance(value, str) else value
