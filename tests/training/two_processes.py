"""Run by torchrun: DDP works, even with one process decoding alone, and FSDP is refused."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from absa_engine import Engine, ScoreCallback, attach, score, train
from tests.builders import engine_for, quad, tiny_model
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

engine = engine_for(model := tiny_model("llama"))
fully_shard(model, mesh=init_device_mesh("cpu", (2,)))
if trainer.is_world_process_zero():
    with pytest.raises(ValueError, match="sharded"):
        decoded(engine)
torch.distributed.barrier()
torch.distributed.destroy_process_group()
