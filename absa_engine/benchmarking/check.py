"""Whether the engine computes what transformers does on this device, with nothing forced."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any, NamedTuple

import torch
from torch import Tensor

from absa_engine.backends.devices import seeded
from absa_engine.benchmarking import made_up
from absa_engine.engine import Engine
from absa_engine.grammar.built_in import get_template

_T5 = {"d_model": 128, "d_ff": 192, "num_heads": 2, "num_layers": 2, "num_decoder_layers": 2}
_BART = {"d_model": 128, "init_std": 0.08} | {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in {"layers": 2, "ffn_dim": 192, "attention_heads": 2}.items()
}
_LLAMA: dict[str, float] = {"hidden_size": 256, "intermediate_size": 192, "num_hidden_layers": 2}
_LLAMA |= {"num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.08}
# Small models with heads of the real width, by transformers' model type.
FAMILIES: dict[str, Mapping[str, Any]] = {"t5": _T5, "mt5": _T5, "bart": _BART, "llama": _LLAMA}
_TEXTS, _TOKENS, _VOCABULARY = 6, 24, 600

# Errors are in standard deviations of a row of logits. A wrong forward is 1 or more away.
_FP32_ERROR = 1e-3
_HALF_PRECISION_ROOM = 1.5  # times the error of transformers' own forward in that precision


class Finding(NamedTuple):
    family: str
    dtype: str
    logit_error: float  # the mean, from transformers' forward in fp32
    allowed_error: float
    token_gap: float  # the most by which a token's logit is below the best allowed one, in fp32
    same_rows: int  # of the tokens, as `model.generate` writes them: free, and then constrained
    rows: int

    @property
    def is_right(self) -> bool:
        """Rounding may swap two tokens whose logits differ by a few times its mean error."""
        return self.logit_error <= self.allowed_error and self.token_gap <= 12 * self.allowed_error


def check(device: torch.device, *, graphs: bool) -> Iterator[Finding]:
    template, examples = get_template("gas", "acos"), made_up.examples(_TEXTS)
    tokenizer = made_up.tokenizer(examples, template, _VOCABULARY)
    settings: dict[str, Any] = {"template": template, "categories": list(made_up.CATEGORIES)}
    for family, sizes in FAMILIES.items():
        for dtype in (torch.float32, torch.bfloat16):
            with seeded(device, 0):
                model = made_up.model(family, device, dtype, vocab_size=_VOCABULARY, **sizes)
            engine = Engine(model, tokenizer, graphs=graphs, **settings)
            yield compare(engine, model, deepcopy(model).float(), [one.text for one in examples])


@torch.no_grad()
def compare(engine: Engine, model: Any, exact: Any, texts: list[str]) -> Finding:
    """`exact` is the model in fp32. It is asked about the very tokens that the engine wrote."""
    is_causal = not model.config.is_encoder_decoder
    prompts = list(map(engine.config.template.prompt_for, texts))
    side = "left" if is_causal else "right"
    inputs = engine.tokenizer(prompts, padding=True, padding_side=side, return_tensors="pt")
    call = {name: inputs[name].to(model.device) for name in ("input_ids", "attention_mask")}
    start, length = call["input_ids"].shape[1] if is_causal else 1, {"max_new_tokens": _TOKENS}

    scores = {"output_logits": True, "return_dict_in_generate": True}
    free = engine.generate(**call, **length, **scores, constraint="none")  # type: ignore[arg-type]
    truth = _logits(exact, call, free.sequences, start)
    error, own_error = (
        ((logits - truth).abs() / truth.std(-1, keepdim=True)).mean().item()
        for logits in (torch.stack(free.logits, 1), _logits(model, call, free.sequences, start))
    )
    gaps, same = [], 0
    for constraint in ("none", "spans"):
        written = engine.generate(**call, **length, constraint=constraint)  # type: ignore[arg-type]
        processor = engine.logits_processor(texts, constraint=constraint)
        gaps.append(_largest_gap(_logits(exact, call, written, start), written, processor))
        theirs = model.generate(**call, **length, logits_processor=[processor])
        width = min(written.shape[1], theirs.shape[1])
        same += int((written[:, :width] == theirs[:, :width]).all(1).sum())
    allowed = max(_FP32_ERROR, _HALF_PRECISION_ROOM * own_error)
    names = model.config.model_type, str(model.dtype).removeprefix("torch.")
    return Finding(*names, error, allowed, max(gaps), same, 2 * len(texts))


def _logits(model: Any, call: Mapping[str, Tensor], sequences: Tensor, start: int) -> Tensor:
    """[rows, new tokens, vocabulary]: the model's own forward, before each new token."""
    read = sequences[:, :-1]
    if model.config.is_encoder_decoder:
        inputs = {**call, "decoder_input_ids": read}
    else:
        mask = torch.cat([call["attention_mask"], torch.ones_like(read[:, start:])], dim=1)
        inputs = {"input_ids": read, "attention_mask": mask}
        inputs["position_ids"] = (mask.cumsum(1) - 1).clamp_min(0)
    return model(**inputs, use_cache=False).logits[:, start - 1 :].float()


def _largest_gap(logits: Tensor, sequences: Tensor, processor: Any) -> float:
    start, gaps = sequences.shape[1] - logits.shape[1], []
    for step, row in enumerate(logits.unbind(1)):
        scores, written = processor(sequences[:, : start + step], row), sequences[:, start:]
        gap = (scores.amax(1) - scores.gather(1, written[:, step, None])[:, 0]) / row.std(1)
        gaps.append(gap.masked_fill((written[:, :step] == made_up.END_TOKEN).any(1), 0))
    return torch.stack(gaps).max().item()
