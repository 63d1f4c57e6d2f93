"""A model for transformers' own `generate`, whose forward is the engine.

So lengths, padding, processors, stopping criteria, sampling, beams and scores are transformers'.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationMixin, PreTrainedConfig, PreTrainedModel
from transformers.generation import EosTokenCriteria, MaxLengthCriteria
from transformers.modeling_outputs import BaseModelOutput, CausalLMOutput

from absa_engine.generate import rows
from absa_engine.generate.look_ahead import LookAhead, Prompts


class _TokensAsStates(torch.nn.Module):
    """An encoder that leaves the work to the engine. `generate` repeats its output for beams."""

    def forward(self, input_ids: Tensor, **_: Any) -> BaseModelOutput:
        return BaseModelOutput(last_hidden_state=input_ids)


class StandIn(PreTrainedModel, GenerationMixin):
    """It serves one call."""

    def __init__(
        self,
        look_ahead: LookAhead,
        model_config: Any,
        device: torch.device,
        options: Mapping[str, Any],
        check_mask: Callable[[Tensor], None],
    ) -> None:
        """`options` are those that `generate` will resolve for this call."""
        size = model_config.get_text_config(decoder=True).vocab_size
        is_encoder_decoder = model_config.is_encoder_decoder
        super().__init__(PreTrainedConfig(vocab_size=size, is_encoder_decoder=is_encoder_decoder))
        self._look_ahead, self._device, self._check_mask = look_ahead, device, check_mask
        self._ends = rows.as_list(options.get("eos_token_id"))
        self._pad = next(iter(rows.as_list(options.get("pad_token_id")) + self._ends), None)
        for criterion in options.get("stopping_criteria") or ():
            if type(criterion) is EosTokenCriteria:  # it takes the place of the option
                self._ends = rows.as_list(criterion.eos_token_id)
        wants_scores = options.get("output_scores") or options.get("output_logits")
        self._scores_padding = wants_scores and options.get("return_dict_in_generate")
        self._width: int | None = None  # of the rows before their answers

    @property
    def device(self) -> torch.device:
        return self._device

    @property
    def dtype(self) -> torch.dtype:
        return torch.float32

    def get_encoder(self, modality: str | None = None) -> torch.nn.Module:
        return _TokensAsStates()

    def prepare_inputs_for_generation(self, input_ids: Tensor, **kwargs: Any) -> dict[str, Any]:
        wanted = ("attention_mask", "encoder_outputs")
        return {"input_ids": input_ids} | {name: kwargs.get(name) for name in wanted}

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        encoder_outputs: Any = None,
        **_: Any,
    ) -> CausalLMOutput:
        """`input_ids` are whole sequences of the decoder. Only the last logits are returned."""
        if self._width is None:
            self._width = input_ids.shape[1]
            prompts = self._prompts(input_ids, attention_mask, encoder_outputs)
            self._look_ahead.start(prompts, self._ends, self._pad)
        answers = [
            tuple(answer) if self._scores_padding or set(answer).isdisjoint(self._ends) else None
            for answer in input_ids[:, self._width :].tolist()
        ]
        return CausalLMOutput(logits=self._look_ahead.logits(answers)[:, None])

    def _sample(self, input_ids: Tensor, **given: Any) -> Any:
        """Plain greedy decoding needs no logits on the way, so the engine does it by itself."""
        config, criteria = given["generation_config"], given["stopping_criteria"]
        if (
            config.do_sample
            or config.return_dict_in_generate
            or given["logits_processor"]
            or given.get("streamer") is not None
            or any(type(one) not in (MaxLengthCriteria, EosTokenCriteria) for one in criteria)
        ):
            return super()._sample(input_ids, **given)
        prompts = self._prompts(
            input_ids, given.get("attention_mask"), given.get("encoder_outputs")
        )
        limit = max(criteria.max_length - input_ids.shape[1], 1)
        answers = self._look_ahead.likeliest(prompts, self._ends, limit)
        return torch.cat([input_ids, input_ids.new_tensor(rows.padded(answers, self._pad or 0))], 1)

    def _prompts(self, decoder_ids: Tensor, mask: Tensor | None, encoded: Any) -> Prompts:
        ids = decoder_ids if encoded is None else encoded.last_hidden_state
        self._check_mask(mask := torch.ones_like(ids) if mask is None else mask)
        read = list(map(tuple, rows.unpadded(ids, mask, set())))
        if encoded is None:
            return [((), prompt) for prompt in read]
        return list(zip(read, map(tuple, decoder_ids.tolist()), strict=True))
