"""Keeps libFuzzer going past each failure, on one core or several, until its limits are met."""

import itertools
import sys
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass

from tfnative_dbg.errors import Error
from tfnative_dbg.fuzz.server import Server
from tfnative_dbg.fuzz.store import Store
from tfnative_dbg.fuzz.triage import Triage
from tfnative_dbg.recording.metadata import FuzzFigures
from tfnative_dbg.report.fuzz import figures_text

# Inputs for one process. Fuzzing goes in slices, since UBSAN's reports are read at each exit.
_FIRST_SLICE, _LONGEST_SLICE = 100_000, 5_000_000
_TICK_SECONDS = 0.1
_SECONDS_BETWEEN_LINES = 5
_RSS_LIMIT_MB = 2560


@dataclass(frozen=True)
class Limits:
    seconds: float | None
    runs: int | None
    seed: int


class Campaign:
    def __init__(
        self, servers: Sequence[Server], store: Store, triage: Triage, limits: Limits, guard: bool
    ) -> None:
        self._guard = guard
        self._servers, self._store, self._triage, self._limits = servers, store, triage, limits
        self._seeds = itertools.count(limits.seed)
        self._stopping = False
        self._start, self._edges = time.monotonic(), 0

    def _fuzz(self, server: Server, runs: int) -> None:
        progress, size = server.progress, _FIRST_SLICE
        while not self._stopping and progress.inputs < runs:
            progress.most_inputs = min(progress.inputs + size, runs)
            flags = [f"-seed={next(self._seeds)}", f"-reload={int(len(self._servers) > 1)}"]
            flags += [f"-rss_limit_mb={_RSS_LIMIT_MB}", "-mutate_depth=3", "-cross_over=0"]
            before = progress.inputs
            ending = server.run([*flags, self._store.corpus], self._triage.short_timeout)
            self._edges = max(self._edges, server.edges())
            self._triage.note(ending)
            if ending.entry is not None:
                progress.caution += 4 if ending.timed_out else 0
                if progress.inputs == before:
                    self._store.set_aside(ending.entry)
            elif ending.status == 0:
                size = min(2 * size, _LONGEST_SLICE)
            elif progress.inputs == before:
                raise Error(
                    f"the fuzzer failed outside the kernel:\n{ending.log[-2000:].strip()}",
                    f"check that {self._store.corpus} can be read, and that memory is free",
                )

    def figures(self) -> FuzzFigures:
        self._edges = max(self._edges, *(server.edges() for server in self._servers))
        progress = [server.progress for server in self._servers]
        return {
            "inputs": sum(each.inputs for each in progress),
            "accepted": sum(each.accepted for each in progress),
            "oversized": sum(each.oversized for each in progress),
            "edges": self._edges,
            "seconds": round(time.monotonic() - self._start, 2),
            "seed": self._limits.seed,
            "guard": self._guard,
        }

    def _show(self, live: bool) -> None:
        line = f"{figures_text(self.figures())}, {self._triage.count} found"
        print(f"\r{line}\033[K" if live else line, end="" if live else "\n", file=sys.stderr)

    def _stop(self) -> None:
        self._stopping = True
        for server in self._servers:
            server.progress.most_inputs = 0

    def run(self) -> FuzzFigures:
        """Ctrl-C ends the run cleanly, as reaching a limit does."""
        jobs, seconds, live = len(self._servers), self._limits.seconds, sys.stderr.isatty()
        shares = [((self._limits.runs or sys.maxsize) + job) // jobs for job in range(jobs)]
        shown = self._start
        with ThreadPoolExecutor(jobs) as pool:
            futures = [*map(pool.submit, [self._fuzz] * jobs, self._servers, shares)]
            while not all(future.done() for future in futures):
                try:
                    ended = wait(futures, _TICK_SECONDS, FIRST_EXCEPTION).done
                    now = time.monotonic()
                    late = seconds is not None and now - self._start >= seconds
                    if self._stopping or late or any(future.exception() for future in ended):
                        self._stop()
                    elif live or now - shown >= _SECONDS_BETWEEN_LINES:
                        self._show(live)
                        shown = now
                except KeyboardInterrupt:
                    self._stop()
        if live:
            print("\r\033[K", end="", file=sys.stderr)
        for future in futures:
            future.result()
        return self.figures()
