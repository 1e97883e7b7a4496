"""Random streams, one for each purpose, so that a change in one place shifts no other."""

from __future__ import annotations

import hashlib
import random

import numpy as np


class Streams:
    """A source of random streams, each of which depends only on the seed and its purpose's name."""

    def __init__(self, seed: int | str) -> None:
        self._seed = seed

    def of(self, member: str) -> Streams:
        """Return the separate streams of one member cluster."""
        return Streams(f"{self._seed}/member/{member}")

    def arrays(self, purpose: str) -> np.random.Generator:
        """Return a new stream for drawing many values at once."""
        return np.random.default_rng(self._entropy(purpose))

    def scalars(self, purpose: str) -> random.Random:
        """Return a new stream for drawing one value at a time, which numpy does slowly."""
        return random.Random(self._entropy(purpose))

    def _entropy(self, purpose: str) -> int:
        digest = hashlib.sha256(f"{self._seed}/{purpose}".encode(errors="replace")).digest()
        return int.from_bytes(digest[:16])
