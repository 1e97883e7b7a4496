"""With NUMBA_BOUNDSCHECK=1, an index out of range raises an error in every kind of kernel.

`.ci/run bounds` runs the invariants that way. These tests show that it would notice a bad index.
"""

import os

import numpy as np
import pytest

from sim.util.jit import kernel, lean_kernel

pytestmark = pytest.mark.skipif(
    os.environ.get("NUMBA_BOUNDSCHECK") != "1", reason="needs NUMBA_BOUNDSCHECK=1"
)


@kernel
def read(values, index):
    return values[index]


@lean_kernel
def lean_read(values, index):
    return values[index]


@lean_kernel
def nested_read(values, index):
    return lean_read(values, index)


@pytest.mark.parametrize("reader", [read, lean_read, nested_read])
def test_a_read_past_the_end_is_noticed(reader):
    # The slice keeps the read inside allocated memory, even if nothing checks it.
    values = np.arange(8)[:4]
    assert reader(values, 3) == 3
    with pytest.raises(IndexError):
        reader(values, 4)
