"""The array types that the controller passes around."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]
# f(readings[..., m], settings[..., d]), batched over the leading axes.
OfReadings = Callable[[Array, Array], Array]
