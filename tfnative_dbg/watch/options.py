"""What a watch records."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import PurePath
from typing import cast

from tfnative_dbg.catalog.registrations import load_catalog
from tfnative_dbg.errors import Error, notice
from tfnative_dbg.recording.metadata import Metadata
from tfnative_dbg.recording.names import OPTIMIZERS
from tfnative_dbg.recording.ops import asked_op
from tfnative_dbg.stream import addresses

# In the order of Level, in native/hook/hook.h.
LEVELS = ("record", "check", "full")
OFF = "off"
DEFAULT_MB = 256
VMODULE = "TF_CPP_VMODULE"
_LARGEST_MB = 1_000_000


@dataclass(frozen=True)
class Options:
    level: str
    ops: Sequence[str] = ()
    nodes: Sequence[str] = ()
    every: int = 1
    max_mb: float = DEFAULT_MB
    stop_on_nan: bool = False
    allow: Sequence[str] = ()
    keep_inputs: Sequence[str] = ()
    xla: bool = True
    hash: bool = False
    forward_logs: bool = False
    vlog: Mapping[str, int] = field(default_factory=dict)
    stream: Sequence[str] = ()
    stream_values: Sequence[str] = ()
    thread_name_filter: str | None = None
    # MODULE:FUNCTION, from the command line.
    watch_fn: str | None = None
    # Whether a watch_fn or a thread filter chooses what is watched.
    selective: bool = False
    rerun: bool = True
    guard: bool = False
    compare: str | None = None

    def __post_init__(self) -> None:
        if self.level not in (OFF, *LEVELS):
            raise Error(f"{self.level!r} is not a watch level", f"use {', '.join(LEVELS)}")
        if not (isinstance(self.every, int) and 1 <= self.every < 2**63):
            raise Error(f"cannot record every {self.every} steps", "use a whole number from 1")
        if not 1 <= self.max_mb <= _LARGEST_MB:
            raise Error(
                f"a recording cannot be capped at {self.max_mb} MB", f"use 1 to {_LARGEST_MB}"
            )
        if self.compare is not None and self.compare not in tuple(OPTIMIZERS):
            raise Error(f"{self.compare!r} cannot be compared", f"use {', '.join(OPTIMIZERS)}")
        if self.stream_values and not self.stream:
            raise Error("whole values go only to a debug server", "add its address with --stream")
        try:
            re.compile(self.thread_name_filter or "")
        except re.error as error:
            raise Error(
                f"{self.thread_name_filter!r} is no regular expression: {error}", "correct it"
            ) from None
        needs = (
            (bool(self.stream), "streaming", LEVELS[1:]),
            (self.selective, "choosing what is watched", LEVELS),
            (self.stop_on_nan, "stopping on a NaN", LEVELS[1:]),
            (self.guard, "guarding tensors", LEVELS),
            (bool(self.compare), "comparing", LEVELS),
            (self.hash, "hashing", LEVELS[2:]),
            (self.forward_logs or not self.xla, "forwarding logs, or leaving XLA out,", LEVELS),
        )
        for wanted, what, levels in needs:
            if wanted and self.level not in levels:
                raise Error(f"{what} is not possible at level {self.level}", f"use {levels[0]}")

    def as_metadata(self) -> Metadata:
        """As recording.json stores them, and as findings read them."""
        return cast(Metadata, asdict(self))


def servers(stream: object) -> list[str]:
    """Also checks the token and TLS settings now, since the sender process would fail unseen."""
    if stream is None:
        return []
    addresses.bearer()
    addresses.authority()
    return addresses.normalized(stream)


def vlog_levels(pairs: Iterable[tuple[str, object]]) -> dict[str, int]:
    """By the pattern that Abseil matches: a file's name without its folder and its suffix."""
    levels = {}
    for file, level in pairs:
        pattern = PurePath(file).name.partition(".")[0]
        if not (re.fullmatch(r"[\w*?-]+", pattern) and re.fullmatch(r"[0-9]{1,3}", str(level))):
            raise Error(f"{file}={level} is not a VLOG level", "write it as in executor.cc=2")
        levels[pattern] = int(str(level))
    return levels


def vmodule(levels: Mapping[str, int]) -> str:
    return ",".join(f"{pattern}={level}" for pattern, level in levels.items())


def ops_that_run_for(names: Sequence[str]) -> list[str]:
    """The named ops, and the kernels that oneDNN and Grappler put in their place."""
    if not names:
        return []
    catalog, ops = load_catalog(), set()
    for name in names:
        try:
            ops.update(catalog.lookup(name))
        except Error as error:
            if not re.fullmatch(r"_?[A-Z][\w>]*", name):
                raise
            notice(f"taking {name} for a custom op: {error.problem}")
            ops.add(name)
    return sorted(ops | {op for op in catalog.ops if asked_op(op) in ops})
