"""TRL's SFTTrainer with LoRA on a causal model. `ScoreCallback` lets it select on F1."""

from datasets import Dataset
from peft import LoraConfig
from setting import pairs, parse
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import SFTConfig, SFTTrainer

from absa_engine import Engine, ScoreCallback

given = parse("HuggingFaceTB/SmolLM2-135M-Instruct")
model = AutoModelForCausalLM.from_pretrained(given.model, dtype="float32")
tokenizer = AutoTokenizer.from_pretrained(given.model)
engine = Engine(model, tokenizer, template="tree", task="acos", categories=given.categories)
train, dev = (
    Dataset.from_list(
        [{"prompt": a, "completion": b} for a, b in pairs(examples, engine.config.template)]
    )
    for examples in (given.train, given.dev)
)
arguments = SFTConfig(
    given.output,
    num_train_epochs=given.epochs,
    learning_rate=5e-4,
    bf16=False,
    eval_strategy="epoch",
    save_strategy="epoch",
    load_best_model_at_end=True,
    metric_for_best_model="f1",
)
trainer = SFTTrainer(
    model,
    arguments,
    train_dataset=train,
    eval_dataset=dev,
    processing_class=tokenizer,
    peft_config=LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear"),
    callbacks=[ScoreCallback(engine, given.dev, max_new_tokens=128)],
)
trainer.train()
print(f"F1 {trainer.state.best_metric:.2f}")
