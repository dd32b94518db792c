"""What the native hook is told when a watch starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tfnative_dbg.recording.ops import REWRITE_PREFIX, patterns_by_trait


@dataclass(frozen=True, kw_only=True)
class HookOptions:
    """WatchOptions, in native/hook/hook.h, describes each field."""

    folder: bytes
    level: int
    max_bytes: int
    largest_step: int = 0
    ops: Sequence[str] = ()
    nodes: Sequence[str] = ()
    every: int = 1
    files: Mapping[str, str] = field(default_factory=dict)
    op_patterns: Mapping[str, Sequence[str]] = field(default_factory=patterns_by_trait)
    rewrite_prefix: str = REWRITE_PREFIX
    hash: bool = False
    logs_are_news: bool = False
    stop_on_nan: bool = False
    keep_inputs: Sequence[str] = ()
    guard: bool = False
    allow: Sequence[str] = ()
    shortcuts: bool = True
    flag_raisers: frozenset[str] = frozenset()
    tries_flags: bool = False
    crash_notice: bytes = b""
    stream_folder: bytes = b""
    stream_values: Sequence[str] = ()
    selective: bool = False
