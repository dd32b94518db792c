"""A part's two files on memory: the launcher's samples, and what the job knows that it holds."""

from collections import deque
from pathlib import Path
from typing import Literal, TypedDict, cast

from tfnative_dbg.recording import metadata

# A monotonic time in nanoseconds, and the bytes in use.
Sample = tuple[int, int]
# The file, line, function and text.
Line = tuple[str, int, str, str]
# A function with fewer live traces is not listed, and so is never blamed.
MANY_TRACES = 10


class Usage(TypedDict, total=False):
    """memory.json."""

    peak_bytes: int
    samples: list[Sample]
    # Whether this is the process that the launcher started.
    is_script: bool
    # Whether Linux killed some process for lack of memory just as this one ended.
    oom_kill: bool


class Retraced(TypedDict):
    name: str
    # The call that traced it last.
    line: Line | None
    traces: int
    # A low estimate of what the traces that are still alive take.
    bytes: int
    first_ns: int
    last_ns: int
    # What was new in the last trace: an argument's shape or value, or the tf.function itself.
    new: Literal["shape", "value", "function"] | None
    argument: str | None


class Stage(TypedDict):
    """A stage that keeps elements in memory, in a pipeline that has an iterator."""

    name: str
    line: Line | None
    # When the iterator was made.
    since_ns: int
    # The most that it can hold, if that is known.
    elements: int | None
    element_bytes: int | None
    # How many of its elements make one of the iterator's.
    per_read: int
    # Whether its input may have been read to the end before.
    repeats: bool


class Holders(Usage, total=False):
    """holders.json. Its samples are taken at each trace, for a job that has no launcher."""

    functions: list[Retraced]
    stages: list[Stage]


class History:
    """The latest `size` samples, and at most as many older ones, evenly spread."""

    def __init__(self, size: int) -> None:
        self._size, self._stride, self._aged = size, 1, 0
        self._older: list[Sample] = []
        self._latest: deque[Sample] = deque()

    def add(self, sample: Sample) -> None:
        self._latest.append(sample)
        if len(self._latest) > self._size:
            oldest = self._latest.popleft()
            if self._aged % self._stride == 0:
                self._older.append(oldest)
            self._aged += 1
            if len(self._older) > self._size:
                self._older, self._stride = self._older[::2], self._stride * 2

    def samples(self) -> list[Sample]:
        return [*self._older, *self._latest]


def read_usage(part: Path) -> Usage:
    return cast(Usage, metadata.read_if_intact(part / metadata.MEMORY))


def read_holders(part: Path) -> Holders:
    return cast(Holders, metadata.read_if_intact(part / metadata.HOLDERS))
