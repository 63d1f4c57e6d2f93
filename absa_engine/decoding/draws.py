"""Random numbers that depend on their key alone, and so not on the batch."""

from hashlib import shake_128

import numpy as np
from numpy.typing import NDArray


def key_for(seed: int, text: str, copy: int = 0) -> bytes:
    """Each `copy` of a text draws for itself."""
    return shake_128(f"{seed}{f'/{copy}' if copy else ''} {text}".encode()).digest(16)


def uniform(key: bytes, position: int, samples: int) -> NDArray[np.float32]:
    """Two numbers from [0, 1) for each sample, whatever the number of samples."""
    stream = shake_128(key + position.to_bytes(8)).digest(8 * samples)
    return (np.frombuffer(stream, dtype="<u4").reshape(samples, 2) >> 8).astype(np.float32) / 2**24
