"""Pairs the rows of two tables by their keys, in NumPy, since a recording has millions."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]
Mask = NDArray[np.bool_]
Columns = Sequence[NDArray[Any]]


class Names(dict[Hashable, int]):
    """Gives each name a number, which is the same in both runs."""

    def __missing__(self, name: Hashable) -> int:
        return self.setdefault(name, len(self))


def keys(ours: Columns, theirs: Columns) -> tuple[Numbers, Numbers]:
    """A number for each row. Equal rows get the same one, in either table."""
    split = len(ours[0])
    total = np.zeros(split + len(theirs[0]), np.int64)
    for both in zip(ours, theirs, strict=True):
        column = np.concatenate(both).astype(np.int64)
        low, high = int(column.min(initial=0)), int(column.max(initial=0))
        if (int(total.max(initial=0)) + 1) * (high - low + 1) >= 2**63:
            total, column = (np.unique(each, return_inverse=True)[1] for each in (total, column))
            low, high = 0, int(column.max())
        total = total * (high - low + 1) + (column - low)
    return total[:split], total[split:]


def join(ours: Columns, theirs: Columns, as_many: bool = False) -> tuple[Numbers, Numbers]:
    """Pairs the nth row that has a key with the other table's nth. Returns their indexes.

    With `as_many`, a key is left out unless both tables have it equally often.
    """
    a, b = keys(ours, theirs)
    order_a, order_b = np.argsort(a, kind="stable"), np.argsort(b, kind="stable")
    a, b = a[order_a], b[order_b]
    start_a, start_b, end_b = a.searchsorted(a), b.searchsorted(a), b.searchsorted(a, "right")
    partner = start_b + np.arange(len(a)) - start_a
    found = partner < end_b
    if as_many:
        found &= a.searchsorted(a, "right") - start_a == end_b - start_b
    return order_a[found], order_b[partner[found]]
