"""The health of one array, from the same native scan that the hook uses."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfnative_dbg.errors import Error
from tfnative_dbg.recording.names import ELEMENTS
from tfnative_dbg.watch import hooks


@dataclass(frozen=True)
class Health:
    """The six classes add up to `count`. The last four are over the finite values."""

    count: int
    nan: int
    neg_inf: int
    negative: int
    zero: int
    positive: int
    pos_inf: int
    min: float
    max: float
    mean: float
    variance: float


def as_elements(values: Any) -> tuple[NDArray[Any], int, int]:
    """The bytes, element type and count. Order does not matter, so a transpose is not copied."""
    array = np.asarray(values)
    if array.dtype.name not in ELEMENTS:
        raise Error(f"{array.dtype} values have no health", f"use one of {', '.join(ELEMENTS)}")
    flat = np.require(array.ravel("K"), array.dtype.newbyteorder("="), ["ALIGNED", "C"])
    return flat.view(np.uint8), ELEMENTS.index(array.dtype.name), array.size


def scan(values: Any, scanner: int = 0) -> Health:
    elements = as_elements(values)
    hooks.load()
    from tfnative_dbg.watch import _hooks

    return Health(*_hooks.scan(*elements, scanner))
