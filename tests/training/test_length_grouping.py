import torch
from transformers import TrainingArguments

from absa_engine.training.features import collate
from absa_engine.training.length_grouping import LengthGroupedTrainer
from tests.builders import tiny_model


def row(length):
    return {"input_ids": [5, 6], "decoder_input_ids": [0] * length, "labels": [7] * length}


def trainer(rows, folder):
    arguments = TrainingArguments(folder, per_device_train_batch_size=2, use_cpu=True)
    return LengthGroupedTrainer(tiny_model("t5"), arguments, train_dataset=rows)


def test_grouping_leaves_the_loss_of_an_epoch_as_it_is(tmp_path):
    short, long = row(1), row(40)
    own = trainer([short, short, long, long], tmp_path)
    grouped = sum(own.compute_loss(own.model, collate([one, one])) for one in (short, long))
    torch.testing.assert_close(grouped, 2 * own.compute_loss(own.model, collate([short, long])))


def test_an_epoch_does_not_run_from_long_to_short(tmp_path):
    order = list(trainer(list(map(row, range(1, 82))), tmp_path)._get_train_sampler())
    assert sorted(order) == list(range(81))
    assert order[0] == 80
    longest = order[:20:2]
    assert longest != sorted(longest, reverse=True)
