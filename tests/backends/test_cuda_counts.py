"""What a step asks of a GPU, counted on meta tensors. They hold no values, so nothing can wait."""

from collections import Counter
from contextlib import nullcontext

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from absa_engine import Beam, Greedy, Hybrid, _native, backends
from absa_engine.core.runner import Runner
from absa_engine.core.trace import NO_TRACE
from absa_engine.grammar.constraints import Constraint
from absa_engine.models.families import build_backbone
from tests.builders import TEXTS, grammar, tiny_model, with_lora

triton = pytest.importorskip("triton")
META = torch.device("meta")


class Counts(TorchDispatchMode):
    def __init__(self, monkeypatch):
        super().__init__()
        self.seen = Counter()

        def count_launch(kernel, grid):
            return lambda *_, **__: self.seen.update(["launches"])

        monkeypatch.setattr(triton.runtime.KernelInterface, "__getitem__", count_launch)

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        devices = {one.device for one in arguments if torch.is_tensor(one)}
        target = (keywords or {}).get("device")
        if operator is torch.ops.aten._to_copy.default and target and {target} != devices:
            self.seen["uploads" if target == META else "downloads"] += 1
            assert target != META or keywords["non_blocking"]
            # These bytes read as NaN, from which the drafter learns nothing.
            return torch.full(arguments[0].shape, 255, dtype=torch.uint8, device=target)
        assert len(devices) < 2, f"{operator} mixes devices"
        self.seen["launches"] += META in devices and not operator.is_view
        return operator(*arguments, **keywords or {})


def second_step(model, strategies, constraint, lanes_each, monkeypatch):
    backend, ours = backends.TritonBackend(META, "frozen"), grammar("byte-fallback", "gas")
    backend.active = nullcontext
    runner, counts = Runner(build_backbone(model, backend)), Counts(monkeypatch)

    def lane(number):
        automaton = Constraint(ours, TEXTS[number % len(TEXTS)], constraint).automaton
        drafter = _native.SuffixDrafter(automaton, [], _native.AnswerMemory())
        prompt = list(range(10, 20 + number))
        parts = (prompt, [0]) if model.config.is_encoder_decoder else ([], prompt)
        return _native.Lane(runner.cache.slots, *parts, drafter, 50, b"")

    lanes = {strategy.needs: list(map(lane, range(lanes_each))) for strategy in strategies}
    with torch.no_grad(), counts:
        for _ in range(2):  # the first also encodes, and sizes the cache
            counts.seen.clear()
            runner.step(lanes, lambda needed: 2 * needed, NO_TRACE)
    return counts.seen


@pytest.mark.parametrize("constraint", ["spans", "none"])
@pytest.mark.parametrize("strategies", [[Greedy()], [Greedy(), Hybrid(), Beam(3)]], ids=len)
@pytest.mark.parametrize("family", ["t5", "bart", "llama"])
def test_one_upload_one_download_and_as_many_launches_for_any_batch(
    family, strategies, constraint, monkeypatch
):
    model = with_lora(tiny_model(family, vocab_size=600)).to(META)
    few, many = (second_step(model, strategies, constraint, n, monkeypatch) for n in (2, 60))
    assert (few["uploads"], few["downloads"]) == (1, 1)
    assert few == many
    assert few["launches"] > 20
