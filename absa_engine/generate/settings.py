"""Transformers' generation options as a strategy and limits."""

import warnings
from collections.abc import Mapping
from typing import Any

from absa_engine.core.request import MAX_NEW_TOKENS
from absa_engine.core.strategy import Strategy
from absa_engine.generate import options
from absa_engine.runtime import checked_strategy
from absa_engine.schema import Prediction
from absa_engine.strategies.beam import Beam
from absa_engine.strategies.greedy import Greedy
from absa_engine.strategies.sampling import Sample


class Settings:
    """Keyword arguments override the given config, which overrides the model's."""

    def __init__(
        self, stored: Any, given: Any, arguments: Mapping[str, Any], *, constrained: bool
    ) -> None:
        stored, given = options.set_in(stored), options.set_in(given)
        # Seq2SeqTrainer writes the library's defaults into a model's config after the first batch.
        # So a default counts only if the caller's config repeats it.
        inherited = {k: v for k, v in stored.items() if v != options.DEFAULTS.get(k) or k in given}
        self._chosen = {k: v for k, v in given.items() if v != stored.get(k)}
        self._chosen |= {name: value for name, value in arguments.items() if value is not None}
        # An explicit None switches an inherited option off.
        inherited = {k: v for k, v in inherited.items() if k not in (*self._chosen, *arguments)}
        set_aside = options.beyond(options.NATIVE, inherited) if constrained else []
        if set_aside:
            warnings.warn(
                f"The constraint takes the place of {', '.join(set_aside)} in the model's "
                "generation config. Pass each as None to go without this warning.",
                stacklevel=4,
            )
        inherited = {k: v for k, v in inherited.items() if k not in set_aside}
        self._switched_off = dict.fromkeys(stored)
        self._values = options.DEFAULTS | {"max_length": None} | inherited | self._chosen
        if "top_k" in arguments:
            self._values["top_k"] = arguments["top_k"]
        self.num_return_sequences = self["num_return_sequences"]
        for name in ("num_return_sequences", "max_new_tokens", "max_length"):
            if self[name] is not None and not (isinstance(self[name], int) and self[name] > 0):
                raise ValueError(f"{name} must be a whole number above 0, not {self[name]!r}.")

    def __getitem__(self, name: str) -> Any:
        return self._values.get(name)

    def is_chosen(self, name: str) -> bool:
        return name in self._chosen

    def beyond_strategies(self) -> list[str]:
        """The options that only transformers' own search follows."""
        names = options.beyond(options.NATIVE, self._values)
        if self["num_beams"] != 1:
            names += ["do_sample"] * bool(self["do_sample"])
            names += ["early_stopping"] * (not isinstance(self["early_stopping"], bool))
        return names

    def as_arguments(self) -> dict[str, Any]:
        """For `model.generate`, such that the model's generation config adds nothing."""
        return self._switched_off | self._values

    def strategy(self, ours: Any) -> Strategy[Prediction]:
        search = {"do_sample", "temperature", "top_k", "top_p", "num_beams", "length_penalty"}
        chosen = sorted(k for k in search & self._chosen.keys() if self[k] != options.DEFAULTS[k])
        if ours is not None:
            if chosen:
                raise ValueError(f"Give either strategy or {chosen[0]}, not both.")
            return checked_strategy(ours)
        if self["do_sample"]:
            return Sample(self["temperature"], self["top_k"] or None, self["top_p"])
        if self["num_beams"] == 1:
            return Greedy()
        return Beam(self["num_beams"], self["length_penalty"], self["early_stopping"])

    def max_new_tokens(self, width: int) -> int:
        """After `width` columns. Transformers' default of 20 would cut most answers."""
        if self["max_new_tokens"] is not None or self["max_length"] is None:
            return MAX_NEW_TOKENS if self["max_new_tokens"] is None else self["max_new_tokens"]
        if self["max_length"] <= width:
            raise ValueError(
                f"max_length={self['max_length']} leaves no room after {width} input tokens. "
                "Raise it, or give max_new_tokens."
            )
        return self["max_length"] - width
