"""Names for the types of numpy arrays that are used throughout."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Bytes = NDArray[np.uint8]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Numbers = NDArray[Any]  # It holds integers, floats or booleans.
