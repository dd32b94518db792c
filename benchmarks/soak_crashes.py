"""Crashes that race with a watch's start or end: soak_crashes.py [TRIALS [SEED]]

Each trial is a fork. It fails if the job freezes or ends by another signal, if the verdict is a
false "ok", or if a crash inside the `with` block is not reported.
"""

import collections
import ctypes
import enum
import faulthandler
import mmap
import os
import random
import resource
import select
import signal
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf

import tfnative_dbg as dbg
from tfnative_dbg.recording import metadata
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.report.summary import summarize

_SOURCE = Path(__file__).parent.parent / "tests/data/crashing.cc"
_FROZEN_SECONDS = 60
_SIGNALS = {
    "null": signal.SIGSEGV,
    "divide": signal.SIGFPE,
    "trap": signal.SIGILL,
    "abort": signal.SIGABRT,
    "throw": signal.SIGABRT,
    "overflow": signal.SIGSEGV,
    "overrun": signal.SIGABRT,
    # These two happen outside any op.
    "ctypes": signal.SIGSEGV,
    "kill": signal.SIGBUS,
}


class Phase(enum.IntEnum):
    ENTERING = 0
    INSIDE = 1
    LEAVING = 2
    LEFT = 3


@dataclass(frozen=True)
class Trial:
    how: str
    where: str
    at_start: bool
    # The crash comes this long after the job has begun to start the watch, or its last steps.
    delay: float
    faulthandler: bool


def _draw(chance: random.Random) -> Trial:
    how, at_start = chance.choice(list(_SIGNALS)), chance.random() < 0.4
    # The hook can give a signal stack only to a thread that it has seen during a watch.
    seen = ["kernel", "pool"]
    where = chance.choice(seen if how == "overflow" else [*seen, "thread"])
    at_start &= how != "overflow"
    delay = chance.uniform(0, 0.02)
    return Trial(how, where, at_start, delay, chance.random() < 0.3)


def _crash(ops: Any, trial: Trial, begun: threading.Event) -> None:
    delay = tf.constant(int(trial.delay * 1e6))
    begun.set()
    if trial.how not in ("ctypes", "kill"):
        # The kernel waits without the GIL, so it can crash while the watch's native code runs.
        ops.crashing(delay, how=trial.how, where=trial.where)
    time.sleep(trial.delay)
    if trial.how == "ctypes":
        ctypes.CDLL(None).strlen(None)
    os.kill(os.getpid(), _SIGNALS[trial.how])


def _job(ops: Any, trial: Trial, out: Path, phase: mmap.mmap) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable(2) if trial.faulthandler else faulthandler.disable()
    begun = threading.Event()

    def start_crash() -> None:
        threading.Thread(target=_crash, args=(ops, trial, begun)).start()
        begun.wait()

    tf.abs(1.0)
    if trial.at_start:
        start_crash()
    with dbg.watch(out=out):
        phase[0] = Phase.INSIDE
        tf.abs(1.0)
        if not trial.at_start:
            start_crash()
        time.sleep(0.01)
        phase[0] = Phase.LEAVING
    phase[0] = Phase.LEFT
    threading.Event().wait()


def _ending(child: int) -> int | None:
    """Minus the signal, or the exit status. None if the child froze."""
    handle = os.pidfd_open(child)
    ended = select.select([handle], [], [], _FROZEN_SECONDS)[0]
    os.close(handle)
    if not ended:
        os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return status if ended else None


def _judge(trial: Trial, ending: int | None, phase: Phase, out: Path) -> tuple[str, bool]:
    """What came of the trial, and whether that is right."""
    if ending != -_SIGNALS[trial.how]:
        return "froze" if ending is None else f"ended with {ending}", False
    if not (out / metadata.RECORDING).exists():
        return "no recording", phase == Phase.ENTERING
    folder = Folder(out)
    summary = summarize(folder)
    outcome = summary["outcome"]
    if outcome == "crash":
        return outcome, summary["findings"][0]["signal"] == -ending
    if phase == Phase.INSIDE or any(part.crashes for part in folder.parts):
        return outcome, False
    # "ok" is true only of a watch that had ended before the crash.
    return outcome, outcome != "ok" or "ended" in folder.metadata


def soak(trials: int, seed: int) -> tuple[collections.Counter[str], list[str]]:
    """How often each result came, and the trials that failed. No op may have run before."""
    ops, chance = dbg.swap(_SOURCE), random.Random(seed)
    with dbg.watch():
        pass  # loads what each fork would load otherwise
    results: collections.Counter[str] = collections.Counter()
    failures = []
    for _ in range(trials):
        trial, shared = _draw(chance), mmap.mmap(-1, 1)
        with tempfile.TemporaryDirectory() as folder:
            if (child := os.fork()) == 0:
                try:
                    _job(ops, trial, Path(folder), shared)
                finally:
                    os._exit(1)
            ending, phase = _ending(child), Phase(shared[0])
            result, right = _judge(trial, ending, phase, Path(folder))
        results[f"{phase.name.lower()}: {result}"] += 1
        if not right:
            failures.append(f"{phase.name.lower()}: {result}: {trial}")
    return results, failures


def main(trials: int = 1000, seed: int = 0) -> None:
    results, failures = soak(trials, seed)
    for result, count in sorted(results.items()):
        print(f"{count:5}  {result}")
    print(*failures, f"{len(failures)} of {trials} trials failed", sep="\n")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
