import pytest
import torch

from absa_engine.kernels import Sampler, sample


def test_draws_follow_the_weights_across_blocks():
    shares = {3: 0.1, 255: 0.2, 256: 0.3, 899: 0.4}
    logits = torch.full((1, 900), -torch.inf)
    logits[0, list(shares)] = torch.tensor(list(shares.values())).log()
    draws = torch.rand(1, 20_000, 2, generator=torch.Generator().manual_seed(0))
    draws[0, :2] = torch.tensor([[0.0, 0.0], [1 - 2**-24, 1 - 2**-24]])
    columns, log_probs = sample(logits, None, draws, Sampler(1.0, None, 1.0))
    found, counts = columns.unique(return_counts=True)
    assert found.tolist() == list(shares)
    assert (counts / 20_000).tolist() == pytest.approx(list(shares.values()), abs=0.01)
    torch.testing.assert_close(log_probs, logits.gather(1, columns))
