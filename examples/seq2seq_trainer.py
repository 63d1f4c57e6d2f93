"""An ordinary Seq2SeqTrainer script. `attach` makes it evaluate with the engine."""

from setting import pairs, parse
from transformers import (
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    DataCollatorForSeq2Seq,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
)

from absa_engine import Engine, attach, compute_metrics

given = parse("google-t5/t5-small")
model = AutoModelForSeq2SeqLM.from_pretrained(given.model)
tokenizer = AutoTokenizer.from_pretrained(given.model)
engine = Engine(model, tokenizer, template="mvp", task="acos", categories=given.categories)
train, dev = (
    [tokenizer(prompt, text_target=target) for prompt, target in pairs(one, engine.config.template)]
    for one in (given.train, given.dev)
)
arguments = Seq2SeqTrainingArguments(
    given.output,
    num_train_epochs=given.epochs,
    learning_rate=5e-4,
    eval_strategy="epoch",
    save_strategy="epoch",
    predict_with_generate=True,
    generation_max_length=128,
    load_best_model_at_end=True,
    metric_for_best_model="f1",
)
trainer = Seq2SeqTrainer(
    model,
    arguments,
    DataCollatorForSeq2Seq(tokenizer, model),
    train,
    dev,
    tokenizer,
    compute_metrics=compute_metrics(engine),
)
with attach(trainer):  # the tokens of model.generate, sooner
    trainer.train()
print(f"F1 {trainer.state.best_metric:.2f}")
with attach(trainer, engine):
    print(f"F1 {trainer.evaluate()['eval_f1']:.2f} under the constraint")
