"""From failures to findings: merges duplicates, then confirms, shrinks and stores each."""

import threading
from pathlib import Path

from tfnative_dbg.errors import notice
from tfnative_dbg.findings import fuzz
from tfnative_dbg.findings.advice import GUARD_FLAG
from tfnative_dbg.fuzz import stock
from tfnative_dbg.fuzz.calls import Call
from tfnative_dbg.fuzz.failures import Failure, Reader
from tfnative_dbg.fuzz.server import Ending, Server
from tfnative_dbg.fuzz.shrink import shrink
from tfnative_dbg.fuzz.store import Store, Subject

# Fuzzing stops a slow call after this long. It is run again with the full timeout at the end.
_SHORT_TIMEOUT_SECONDS = 0.5
_MOST_SLOW_CALLS = 3
_MOST_FINDINGS = 30


class Triage:
    def __init__(self, program: Path, store: Store, subject: Subject, timeout: float) -> None:
        self._reader, self._store, self._subject = Reader(program), store, subject
        self._timeout, self.short_timeout = timeout, min(timeout, _SHORT_TIMEOUT_SECONDS)
        self._lock = threading.Lock()
        self._found: dict[object, Failure] = {}
        self._folders: dict[object, Path] = {}
        self._slow: list[Failure] = []
        self._not_retried = self.untimed = 0

    @property
    def count(self) -> int:
        return len(self._found) + self._not_retried

    def _keep(self, failure: Failure, alone: bool | None = None) -> None:
        self._found[failure.key] = failure
        folder = self._folders.setdefault(failure.key, self._store.folder_for(failure))
        self._store.save(folder, failure, self._subject, alone)

    def note(self, ending: Ending) -> None:
        with self._lock:
            for failure in self._reader.failures(ending):
                known = self._found.get(failure.key)
                if failure.kind == "timeout":
                    if len(self._slow) < _MOST_SLOW_CALLS:
                        self._slow.append(failure)
                    else:
                        self.untimed += 1
                elif failure.rank > known.rank if known else self.count < _MOST_FINDINGS:
                    self._keep(failure)

    def check_earlier(self, server: Server) -> None:
        """Reruns earlier findings on today's code. Each keeps its folder while its input fails."""
        for folder, entry in self._store.earlier_findings().items():
            details = fuzz.details_of(fuzz.stored(folder))
            # The guard and ASAN each miss faults that the other sees.
            if (GUARD_FLAG in details["kernels"]) != (GUARD_FLAG in self._subject.kernel_flags):
                self._not_retried += not details["mended"]
                continue
            ending = server.run_alone(entry, self._timeout)
            failures = [*self._reader.failures(ending)]
            if new := [each for each in failures if each.key not in self._found]:
                # One input can lead to several findings.
                named = (each for each in new if self._store.folder_for(each) == folder)
                failure = next(named, max(new, key=lambda each: each.rank))
                failure = max((e for e in new if e.key == failure.key), key=lambda e: e.rank)
                self._folders[failure.key] = folder
                self._keep(failure, alone=True)
            elif ending.made_a_call:
                self._store.amend(folder, {"mended": True})
                if not failures:
                    self._store.add(entry)

    def _reproduce(
        self, server: Server, like: Failure, entry: bytes, timeout: float
    ) -> Failure | None:
        failures = self._reader.failures(server.run_alone(entry, timeout))
        return next((e for e in failures if e.key == like.key and e.rank >= like.rank), None)

    def _shrunk(self, server: Server, failure: Failure) -> Failure | None:
        def fails(entry: bytes) -> bool:
            return self._reproduce(server, failure, entry, self.short_timeout) is not None

        if not fails(failure.entry):
            return None
        smaller = shrink(Call.of(failure.entry), self._subject.definition, fails)
        return self._reproduce(server, failure, smaller.entry(), self._timeout) or failure

    def finish(self, server: Server) -> None:
        for slow in self._slow:
            if slow.key not in self._found and self._reproduce(
                server, slow, slow.entry, self._timeout
            ):
                self._keep(slow)
        if self.count >= _MOST_FINDINGS:
            notice(f"only the first {_MOST_FINDINGS} distinct findings are kept")
        for index, failure in enumerate([*self._found.values()], 1):
            notice(f"shrinking finding {index} of {len(self._found)}, and running its script")
            shrunk = self._shrunk(server, failure)
            self._keep(shrunk or failure, alone=shrunk is not None)
            if (script := self._folders[failure.key] / fuzz.SCRIPT).exists():
                custom = self._subject.custom
                op, loader = self._subject.definition.name, custom.loader if custom else ""
                fails, what = stock.verdict(script, op, loader, self._timeout)
                kernel = "an unsanitized build" if custom else "the stock kernel"
                self._store.amend(
                    script.parent, {"stock": f"on {kernel} it {what}", "fails_on_stock": fails}
                )
