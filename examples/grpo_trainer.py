"""TRL's GRPO, rewarded with F1. `attach` makes it sample its completions with the engine."""

from datasets import Dataset
from setting import parse
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import GRPOConfig, GRPOTrainer

from absa_engine import attach

given = parse("HuggingFaceTB/SmolLM2-135M-Instruct")
rows = [
    {"prompt": f"Review: {one.text}\nAspects:", "aspects": [t.aspect or "it" for t in one.tuples]}
    for one in given.train
]


def f1(completions, aspects, **_):
    found = [{part.strip() for part in completion.split(",")} for completion in completions]
    return [
        2 * len(a & set(b)) / (len(a) + len(set(b))) for a, b in zip(found, aspects, strict=True)
    ]


arguments = GRPOConfig(
    given.output,
    num_train_epochs=given.epochs,
    num_generations=4,
    max_completion_length=16,
    bf16=False,
    logging_strategy="epoch",
)
trainer = GRPOTrainer(
    AutoModelForCausalLM.from_pretrained(given.model),
    f1,
    arguments,
    Dataset.from_list(rows),
    processing_class=AutoTokenizer.from_pretrained(given.model),
)
attach(trainer)
trainer.train()
print(f"F1 {100 * trainer.state.log_history[-2]['reward']:.2f}")
