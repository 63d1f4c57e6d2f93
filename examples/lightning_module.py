"""A PyTorch Lightning module in the style of MvP's code, whose `model.generate` is attached."""

from types import SimpleNamespace

import lightning
import torch
from setting import pairs, parse
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, DataCollatorForSeq2Seq

from absa_engine import Engine, attach, compute_metrics

given = parse("google-t5/t5-small")
tokenizer = AutoTokenizer.from_pretrained(given.model)


class FineTuner(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = AutoModelForSeq2SeqLM.from_pretrained(given.model).train()
        attach(self.model)
        self.engine = Engine(  # for the template and the scores alone
            self.model, tokenizer, template="mvp", task="acos", categories=given.categories
        )
        self.generated, self.labels = [], []

    def training_step(self, batch):
        return self.model(**batch).loss

    def validation_step(self, batch):
        self.generated += self.model.generate(
            batch["input_ids"], attention_mask=batch["attention_mask"], max_length=128
        ).cpu()
        self.labels += batch["labels"].cpu()

    def on_validation_epoch_end(self):
        generated, labels = (
            pad_sequence(rows, batch_first=True, padding_value=-100).numpy()
            for rows in (self.generated, self.labels)
        )
        evaluation = SimpleNamespace(predictions=generated, label_ids=labels)
        self.log_dict(compute_metrics(self.engine)(evaluation))
        self.generated, self.labels = [], []

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=5e-4)


def loader(examples, template, shuffle):
    rows = [tokenizer(prompt, text_target=target) for prompt, target in pairs(examples, template)]
    return DataLoader(rows, 16, shuffle, collate_fn=DataCollatorForSeq2Seq(tokenizer))


module = FineTuner()
template = module.engine.config.template
trainer = lightning.Trainer(max_epochs=given.epochs, default_root_dir=given.output, logger=False)
trainer.fit(module, loader(given.train, template, True), loader(given.dev, template, False))
print(f"F1 {trainer.callback_metrics['f1']:.2f}")
