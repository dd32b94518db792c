"""Puts what the guard found into words. native/guard/checks.h describes its fields."""

import json
import math
from dataclasses import dataclass

import numpy as np

from tfnative_dbg.findings.model import SanitizerReport, StackFrame
from tfnative_dbg.recording.names import dtype_name

_OVERFLOW = "heap-buffer-overflow"
_USE_AFTER_FREE = "heap-use-after-free"
UNINITIALIZED = "use-of-uninitialized-value"


@dataclass(frozen=True)
class Violation:
    error: str
    access: str
    bytes: int
    offset: int
    late: bool
    first: int
    count: int
    # Whether the running kernel had allocated the tensor.
    own: bool
    role: str
    slot: int
    dtype: int
    shape: list[int]
    made_by: str

    @classmethod
    def parse(cls, text: str) -> "Violation":
        return cls(**json.loads(text))

    @property
    def needs_earlier_calls(self) -> bool:
        """Whether the tensor is one that the call by itself would not have."""
        return not (self.own or (self.role and self.error != _USE_AFTER_FREE))

    def _tensor(self, inputs: list[str]) -> str:
        if self.role in ("input", "variable"):
            return f"{self.role} {dict(enumerate(inputs)).get(self.slot) or self.slot}"
        if self.role:
            return f"{self.role} {self.slot}"
        if self.own and not self.late:
            return "a temporary tensor"
        return f"a tensor that {self.made_by} made" if self.made_by else "a tensor"

    def _distance(self) -> int | None:
        """As ASAN counts: the first byte past the end is at 0, and the last before the start -1."""
        if self.error != _OVERFLOW:
            return None
        return self.offset if self.offset < 0 else self.offset - self.bytes

    def headline(self, inputs: list[str]) -> str:
        """`inputs` are the names of the op's inputs."""
        tensor = self._tensor(inputs)
        if self.error == _OVERFLOW:
            side = "before the start" if self.offset < 0 else "past the end"
            return f"{self.access} {side} of {tensor}"
        if self.error == _USE_AFTER_FREE:
            return f"{self.access or 'use'} after free of {tensor}"
        if self.error == UNINITIALIZED:
            return f"uninitialized values in {tensor}"
        return f"double free of {tensor}"

    def _fact(self, tensor: str) -> str:
        typed = f", {dtype_name(self.dtype)}[{','.join(map(str, self.shape))}]" if self.role else ""
        if self.error == UNINITIALIZED:
            index = [*map(int, np.unravel_index(self.first, self.shape))]
            return (
                f"{self.count} of {math.prod(self.shape)} values of {tensor}{typed}, were never "
                "written, or were computed from memory that was not"
                + (f"; the first is at {index}" if index else "")
            )
        what = f"{tensor}{typed}, of {self.bytes} bytes"
        if (distance := self._distance()) is not None:
            side = "before" if distance < 0 else "after"
            return f"{self.access.upper()} {abs(distance)} bytes {side} {what}"
        return f"{self.access.upper()} at byte {self.offset} of {what}" if self.access else what

    def report(self, inputs: list[str], frames: list[StackFrame]) -> SanitizerReport:
        fact = self._fact(tensor := self._tensor(inputs))
        return {
            "error": self.error,
            "facts": [fact],
            "frames": frames,
            "log": None,
            "text": fact,
            "tensor": tensor,
            "distance": self._distance(),
        }
