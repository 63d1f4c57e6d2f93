"""A model with its loop, which is all that decoding without a template needs."""

from typing import Any

from absa_engine.backends.base import Weights
from absa_engine.core.shared_loop import SharedLoop
from absa_engine.core.weights import LiveWeights
from absa_engine.models.wrappers import unwrap


class ModelRuntime:
    def __init__(self, model: Any, tokenizer: Any, *, graphs: bool) -> None:
        """Without a template, the tokenizer only improves drafts, and may be None."""
        inner, self.tokenizer = unwrap(model), tokenizer
        self.live_model = model  # None once the weights are frozen
        self.model_config, self._generation_config = inner.config, inner.generation_config
        self.device, self.dtype = inner.device, inner.dtype
        self._shape = inner.config.get_text_config(decoder=True)
        self.max_positions: int | None = getattr(self._shape, "max_position_embeddings", None)
        self.loop = SharedLoop(LiveWeights(model, graphs=graphs))
        self.said: set[str] = set()  # warnings that are not to be repeated

    @property
    def vocabulary_size(self) -> int:
        return self._shape.vocab_size

    @property
    def generation_config(self) -> Any:
        """A live model's current one: Seq2SeqTrainer replaces it."""
        model = self.live_model
        return self._generation_config if model is None else unwrap(model).generation_config

    def freeze(self, weights: Weights = "frozen") -> None:
        """Decode with copies of the weights from now on, and keep the cache between calls."""
        assert isinstance(self.loop.weights, LiveWeights)
        self.loop, self.live_model = SharedLoop(self.loop.weights.frozen(weights)), None

    def check_follows(self, model: Any) -> None:
        if self.live_model is None or unwrap(self.live_model) is not unwrap(model):
            raise ValueError(
                "The engine does not read this model's weights. "
                "Build it with Engine(model, tokenizer, ...) from the same model."
            )
