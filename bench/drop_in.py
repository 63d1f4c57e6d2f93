"""Each way to put the engine under `model.generate`, beside the same call without it.

The model is live, and an adapter stays unmerged. Contenders take turns on each batch, and each has
an engine of its own, so none has seen a sentence before. The first batch is not timed.
"""

from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import peft
import torch
from paired import in_turns

from absa_engine import Engine, Hybrid, read_texts
from absa_engine.benchmarking.ratios import ratio_of
from absa_engine.cli import options
from absa_engine.grammar.config import CONFIG_NAME, Config
from absa_engine.models.checkpoint import Checkpoint, silence_loading, stored_tokenizer
from absa_engine.terminal_output import markdown

SEARCHES: dict[str, dict[str, Any]] = {
    "greedy": {},
    "scores": {"output_scores": True, "return_dict_in_generate": True},
    "penalty": {"repetition_penalty": 1.1},
    "sampling": {"do_sample": True},
    "beams": {"num_beams": 4},
}
Route = Callable[..., Any]  # from texts and the arguments of `generate`


def live_model(checkpoint: Checkpoint, device: str | None) -> Any:
    if not checkpoint.is_adapter:
        return checkpoint.load_model(device)
    base = Checkpoint(peft.PeftConfig.from_pretrained(checkpoint.name).base_model_name_or_path)
    return peft.PeftModel.from_pretrained(base.load_model(device), checkpoint.name).eval()


def routes(model: Any, tokenizer: Any, config: Config, search: str) -> dict[str, Route]:
    """`attach(model)` only forwards its calls to an engine without a template."""
    engine_with_template = partial(Engine, model, tokenizer, **vars(config))
    free, constrained = Engine(model, stored_tokenizer(model)), engine_with_template()
    found: dict[str, Route] = {
        "model.generate": lambda _, **call: model.generate(**call),
        "attach(model)": lambda _, **call: free.generate(**call),
        "attach(model, engine)": lambda _, **call: constrained.generate(**call),
    }
    if search == "greedy":
        for name in ("none", "tokens"):
            generate = partial(engine_with_template().generate, constraint=name)
            found[f"likewise, {name}"] = lambda _, generate=generate, **call: generate(**call)
        hybrid = partial(constrained.generate, strategy=Hybrid(), seed=0)
        found["likewise, Hybrid"] = lambda _, **call: hybrid(**call)
        found["logits_processor"] = lambda texts, **call: model.generate(
            **call, logits_processor=[constrained.logits_processor(texts)]
        )
    return found


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--first", type=options.positive, default=104)
    parser.add_argument("--searches", type=options.names, default=list(SEARCHES))
    parser.add_argument("--routes", type=options.positive, help="time only the first few")
    options.add_engine_arguments(parser)
    arguments = parser.parse_args()
    silence_loading()
    settings = options.loading_arguments(arguments)
    checkpoint, device = Checkpoint(settings.pop("model")), settings.pop("device", None)
    config = Config.load(checkpoint.file(CONFIG_NAME), **settings)
    model, tokenizer = live_model(checkpoint, device), checkpoint.tokenizer
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    texts, size = read_texts(arguments.file)[: arguments.first], arguments.batch_size or 8
    batches = [texts[first : first + size] for first in range(0, len(texts), size)]
    side = "right" if model.config.is_encoder_decoder else "left"
    fixed = {
        "max_new_tokens": arguments.max_new_tokens or 256,
        "pad_token_id": tokenizer.pad_token_id,
    }

    def call(route: Route, search: str, written: list[list[int]], batch: Sequence[str]) -> None:
        prompts = list(map(config.template.prompt_for, batch))
        inputs = tokenizer(prompts, padding=True, padding_side=side, return_tensors="pt")
        torch.manual_seed(len(written))
        output = route(batch, **inputs.to(model.device), **fixed, **SEARCHES[search])
        written += (output if torch.is_tensor(output) else output.sequences).tolist()

    rows = []
    for search in arguments.searches:
        chosen = list(routes(model, tokenizer, config, search).items())[: arguments.routes]
        written: dict[str, list[list[int]]] = {name: [] for name, _ in chosen}
        contenders = {name: partial(call, route, search, written[name]) for name, route in chosen}
        seconds = in_turns(contenders, batches)
        for name, times in seconds.items():
            same = sum(map(list.__eq__, written[name], written["model.generate"]))
            per_100 = 100 * sum(times) / (len(texts) - size)
            lead = ratio_of(seconds["model.generate"], times)
            rows.append([search, name, f"{per_100:.2f}", str(lead), f"{same} of {len(texts)}"])
    print(markdown(["search", "route", "s / 100", "speed", "same rows"], rows))


if __name__ == "__main__":
    main()
