"""Keeps TSAN in the script's Python processes, and out of other programs: a shell crashes on it."""

import os
import sys

# The path of the runtime, for LD_PRELOAD.
RUNTIME = "_TFNDBG_TSAN"
_RESTARTED = "_TFNDBG_RESTARTED"
_PRELOAD = "LD_PRELOAD"

_had_threads = _is_blind = False


def _before_fork() -> None:
    global _had_threads
    _had_threads = len(os.listdir("/proc/self/task")) > 1


def _in_child() -> None:
    global _is_blind
    _is_blind = _is_blind or _had_threads


def is_blind() -> bool:
    """TSAN silently stops checking in the child of a process that has threads."""
    return _is_blind


def start() -> None:
    """As Python starts. If TSAN is wanted and was not preloaded, this restarts the process."""
    if not (runtime := os.environ.get(RUNTIME)):
        return
    first, _, others = (preloaded := os.environ.get(_PRELOAD, "")).partition(":")
    # The loader may drop LD_PRELOAD, as for a program with capabilities.
    was_restarted = os.environ.pop(_RESTARTED, None)
    if first == runtime:
        del os.environ[_PRELOAD]
        os.environ.update({_PRELOAD: others} if others else {})
        os.register_at_fork(before=_before_fork, after_in_child=_in_child)
    elif sys.orig_argv and not was_restarted:
        added = {_PRELOAD: ":".join(filter(None, [runtime, preloaded])), _RESTARTED: "1"}
        os.execve(sys.executable, sys.orig_argv, os.environ | added)
