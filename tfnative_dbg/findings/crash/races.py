"""Reads TSAN's report of a race: who made each access, and to what."""

import re
from collections.abc import Callable
from dataclasses import dataclass

_STACK = r"(?P<stack>(?: +#\d+ .*\n)*)"
_THREAD = r"(?:thread (?P<thread>T\d+)|main thread)"
_ACCESS = re.compile(
    rf"^  (?P<what>[\w ]+) of size (?P<size>\d+) at \w+ by {_THREAD}.*\n{_STACK}", re.MULTILINE
)
_HEAP = re.compile(
    rf"Location is heap block of size (?P<size>\d+) .* allocated by {_THREAD}.*\n{_STACK}"
)
_GLOBAL = re.compile(r"Location is global '(.+)' of size")
# As Call::Name in native/swap/races/fibers.cc writes it.
_NAME = re.compile(r"^  Thread (T\d+) '(call|shard|thread) (\d+) (\S+)'", re.MULTILINE)
_ROLES = {"call": "", "shard": "a shard of ", "thread": "a thread of "}

# From a stack to " at FILE:LINE", or to nothing.
Locate = Callable[[str], str]


@dataclass(frozen=True)
class Worker:
    role: str
    call: int
    op: str


class Race:
    def __init__(self, text: str) -> None:
        self._text = text
        self._workers = {
            thread: Worker(role, int(call), op) for thread, role, call, op in _NAME.findall(text)
        }
        self._accesses = list(_ACCESS.finditer(text))
        self._sides = [self._workers.get(access["thread"]) for access in self._accesses]
        # The side that made the later access, and so ended the process.
        self._own = self._sides[0] if self._sides else None

    @property
    def op(self) -> str | None:
        return next((side.op for side in self._sides if side), None)

    @property
    def is_within_call(self) -> bool:
        """Whether one call made both accesses, so that a replay of it would race too."""
        return all(self._sides) and len({side.call for side in self._sides if side}) == 1

    @property
    def between(self) -> str:
        if not (self._sides and all(self._sides)):
            return ""
        if not self.is_within_call:
            return " between two calls"
        is_of_shards = all(side and side.role == "shard" for side in self._sides)
        return " between two shards" if is_of_shards else " within a call"

    def _who(self, thread: str | None) -> str:
        if not (worker := self._workers.get(thread or "")):
            return "another thread"
        is_own = self._own and worker.call == self._own.call
        return _ROLES[worker.role] + ("this call" if is_own else f"another call, of {worker.op}")

    def _memory(self, locate: Locate) -> list[str]:
        if variable := _GLOBAL.search(self._text):
            return [f"in the variable {variable[1]}"]
        if block := _HEAP.search(self._text):
            maker = f" by {self._who(block['thread'])}" if block["thread"] in self._workers else ""
            origin = locate(block["stack"]) + maker
            return [f"in a block of {block['size']} bytes" + (origin and f", allocated{origin}")]
        return ["in a local variable"] if "Location is stack of" in self._text else []

    def facts(self, locate: Locate) -> list[str]:
        accesses = [
            f"{each['what'].lower()} of size {each['size']}{locate(each['stack'])}"
            f" by {self._who(each['thread'])}"
            for each in self._accesses
        ]
        return accesses + self._memory(locate)
