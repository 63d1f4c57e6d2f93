"""A plain training loop, scored with `extract`, and then `model.generate` through the engine."""

import torch
from setting import pairs, parse
from torch.utils.data import DataLoader
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, DataCollatorForSeq2Seq

from absa_engine import Engine, Hybrid, attach, score

given = parse("google-t5/t5-small")
model = AutoModelForSeq2SeqLM.from_pretrained(given.model).train()
tokenizer = AutoTokenizer.from_pretrained(given.model)
engine = Engine(model, tokenizer, template="mvp", task="acos", categories=given.categories)
template = engine.config.template
rows = [tokenizer(prompt, text_target=target) for prompt, target in pairs(given.train, template)]
optimizer = torch.optim.AdamW(model.parameters(), lr=5e-4)

for _ in range(given.epochs):
    for batch in DataLoader(rows, 16, shuffle=True, collate_fn=DataCollatorForSeq2Seq(tokenizer)):
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    found = engine.extract([example.text for example in given.dev], split=False, max_new_tokens=128)
    print(f"F1 {score(found, given.dev, check_categories=False).f1:.2f}")

inputs = tokenizer([template.prompt_for(given.dev[0].text)], return_tensors="pt")
with attach(model):
    free = model.generate(**inputs, max_new_tokens=128)
with attach(model, engine, strategy=Hybrid()):
    constrained = model.generate(**inputs, max_new_tokens=128)
print(*tokenizer.batch_decode([free[0], constrained[0]], skip_special_tokens=True), sep="\n")
