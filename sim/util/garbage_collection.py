"""Tunes Python's cyclic garbage collector. No other module changes its settings."""

from __future__ import annotations

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def fewer_collections() -> Iterator[None]:
    """Collect seldom, since a run makes many objects and little cyclic garbage."""
    before = gc.get_threshold()
    gc.set_threshold(400_000, 20, 20)
    try:
        yield
    finally:
        gc.set_threshold(*before)


@contextmanager
def no_collections() -> Iterator[None]:
    """Turn the collector off, for work such as parsing that makes many objects and no cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def skip_collection_at_exit() -> None:
    """Let the process end without taking a large run's objects apart one by one."""
    atexit.register(gc.freeze)
