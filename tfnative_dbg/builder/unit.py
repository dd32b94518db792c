"""What is to be built."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Unit:
    """One run of the compiler. The rules write the same fields as JSON."""

    op: str = ""
    dtypes: Sequence[str] = ()

    @property
    def name(self) -> str:
        return self.op


@dataclass(frozen=True)
class Target:
    """One library."""

    name: str
    units: tuple[Unit, ...]
