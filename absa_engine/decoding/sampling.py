"""Random draws that depend on their key alone, and so not on the batch."""

import math
from bisect import bisect_left, bisect_right
from hashlib import blake2b
from itertools import accumulate

from absa_engine.decoding.lane import Choice


def uniform(seed: int, text: str, lane: int, position: int) -> float:
    key = f"{seed} {lane} {position} {text}".encode()
    return (int.from_bytes(blake2b(key, digest_size=8).digest()) >> 11) / 2**53


def sample(choice: Choice, draw: float, top_k: int, top_p: float, temperature: float) -> int:
    """The rank that a draw from [0, 1) picks, after temperature, then top-k, then top-p."""
    log_probs = choice.log_probs[:top_k]
    mass = list(accumulate(math.exp((one - log_probs[0]) / temperature) for one in log_probs))
    last = bisect_left(mass, top_p * mass[-1])
    return min(bisect_right(mass, draw * mass[last]), last)
