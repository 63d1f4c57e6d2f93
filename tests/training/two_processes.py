"""Run by torchrun: DDP works, even with one process decoding alone, and so does FSDP."""

import sys
from pathlib import Path

import numpy as np
import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from transformers import GradientCheckpointingLayer

from absa_engine import Engine, Greedy, Hybrid, ScoreCallback, attach, score, train
from tests.builders import TEXTS, engine_for, quad, small_model, tiny_model, with_lora
from tests.scripted import scripted_engine
from tests.training.corpus import EXAMPLES
from tests.training.test_live_weights import decoded
from tests.training.test_trainers import trainer_for

base, folder = sys.argv[1], Path(sys.argv[2])
engine = engine_for(model := tiny_model("t5"))
trainer = trainer_for(model, engine, folder, eval_strategy="epoch", num_train_epochs=1)
assert trainer.args.world_size == 2
assert torch.distributed.get_backend() == "gloo"
attach(trainer, engine)
trainer.train()
rows = trainer.predict(trainer.eval_dataset[:4]).predictions
for row, one in zip(
    rows, engine.extract([e.text for e in EXAMPLES[:4]], max_new_tokens=39), strict=True
):
    assert np.array_equal(row[1 : 1 + len(one.token_ids)], one.token_ids)

wrapped = torch.nn.parallel.DistributedDataParallel(model)
if trainer.is_world_process_zero():
    assert decoded(Engine(wrapped, engine.tokenizer, **vars(engine.config))) == decoded(engine)

scripted = scripted_engine({(quad("soup", "great"),): 1.0})
callback = ScoreCallback(scripted, EXAMPLES, max_new_tokens=30)
shared = callback._predictions(trainer.args.process_index, 2)
assert shared == scripted.extract([one.text for one in EXAMPLES], max_new_tokens=30)
assert score(shared, EXAMPLES).correct == 1

train(EXAMPLES, folder / "model", dev=EXAMPLES, model=base, epochs=1, device="cpu", calibrate=False)

rank, mesh = trainer.args.process_index, init_device_mesh("cpu", (2,))
for family in ("llama", "t5", "gemma3_text", "t5gemma"):
    engine = engine_for(model := with_lora(small_model(family)).eval())
    # The ranks have answers of other lengths, other rollbacks, and once nothing at all.
    calls = [
        (TEXTS[rank : 1 + 3 * rank], Greedy(), 30 - 20 * rank),
        (TEXTS[rank::2], Hybrid(threshold=0.1), 30),
        (TEXTS[:rank], Greedy(), 5),
    ]

    def answers(engine=engine, calls=calls):
        found = (engine.extract(t, strategy=s, max_new_tokens=n) for t, s, n in calls)
        return [[one.token_ids for one in of_call] for of_call in found]

    whole = answers()
    for module in model.modules():
        if isinstance(module, GradientCheckpointingLayer):
            fully_shard(module, mesh=mesh)
    fully_shard(model, mesh=mesh)
    assert answers() == whole
    assert all(isinstance(weight, DTensor) for weight in model.parameters())
    ids = torch.arange(5, 12)[None]
    model(input_ids=ids, labels=ids).loss.backward()
torch.distributed.barrier()
torch.distributed.destroy_process_group()
