"""A job as the server sees it: the stepping API."""

import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from numpy.typing import NDArray

from tfnative_dbg.errors import Error
from tfnative_dbg.findings.finding import at_key, finding, tensors_of
from tfnative_dbg.findings.model import Evidence
from tfnative_dbg.recording import values
from tfnative_dbg.recording.layout import Records, Role
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.recording.table import Row
from tfnative_dbg.server import breakpoints
from tfnative_dbg.stream import stop_conditions
from tfnative_dbg.stream.stop_conditions import StopCondition

_POLL_SECONDS = 0.2
_SECONDS_OF_SILENCE = 10
_MOST_VALUES = 100_000
_WHERE = (
    "op",
    "ran_as",
    "node",
    "device",
    "function",
    "step",
    "iteration",
    "python",
    "gradient_of",
    "kernel",
    "worker",
)


class Tensor(Row):
    _fetch: Callable[[], Path]

    def value(self) -> NDArray[Any]:
        """The first call fetches the value from the job, which must still be paused here."""
        if self["not_inspected"]:
            raise Error(f"{self['name']} has no value here: {self['not_inspected']}")
        return values.widened(values.load(self._fetch()))


class Stop(Row):
    """Where a job is paused: just after a kernel."""

    _key: Records
    _tensors: Records

    def __str__(self) -> str:
        from tfnative_dbg.report.findings import finding_text

        return finding_text(
            finding(
                "error",
                "error",
                f"stopped after {self['op']}",
                "step, or continue",
                cast(Evidence, self),
            )
        )


class Worker:
    """One process of a job. Stepping methods return the next stop, or None once it has ended.

    After `timeout` seconds they raise TimeoutError, and the stop condition stays in force.
    """

    def __init__(self, folder: Path, pause: bool, max_bytes: int) -> None:
        (folder / values.FOLDER).mkdir(parents=True, exist_ok=True)
        self.name, self._folder, self._max_bytes = folder.name, folder, max_bytes
        self._changed = threading.Condition()
        # The stop condition in force, and its number, which rises with each new one.
        self._condition, self._number = StopCondition(stops=pause), 1
        self._stop: Stop | None = None
        self._script: list[str] = []
        self._closed, self._last_heard = False, time.monotonic()
        self._reading = threading.RLock()
        self._cached_recording: ProcessRecording | None = None
        self._values: deque[tuple[Path, int]] = deque()
        self._value_bytes = 0

    def __repr__(self) -> str:
        return f"<Worker {self.name}: {self.state}>"

    @property
    def state(self) -> str:
        return "ended" if self._has_ended() else "paused" if self._stop else "running"

    def wait(self, timeout: float | None = None) -> Stop | None:
        self._wait_until(lambda: self._stop, timeout)
        return None if self._has_ended() else self._stop

    def pause(self, timeout: float | None = None) -> Stop | None:
        return self.wait(timeout) if self._stop else self.step(timeout)

    def step(self, timeout: float | None = None) -> Stop | None:
        return self._run_until(StopCondition(stops=True), timeout)

    def continue_to(self, node: str, timeout: float | None = None) -> Stop | None:
        return self._run_until(self._at(node, StopCondition(stops=True)), timeout)

    def continue_steps(self, count: int, timeout: float | None = None) -> Stop | None:
        return self._run_until(stop_conditions.over_steps(count), timeout)

    def continue_until(
        self, condition: str, node: str | None = None, timeout: float | None = None
    ) -> Stop | None:
        parsed = stop_conditions.parse(condition)
        return self._run_until(parsed if node is None else self._at(node, parsed), timeout)

    def resume(self) -> None:
        self._give(StopCondition())

    @property
    def _is_silent(self) -> bool:
        """Whether there is no telling if it runs."""
        return False

    def _has_ended(self) -> bool:
        return self._closed or time.monotonic() - self._last_heard > _SECONDS_OF_SILENCE

    def _wait_until(self, done: Callable[[], object], timeout: float | None) -> None:
        end = time.monotonic() + (float("inf") if timeout is None else timeout)
        with self._changed:
            while not done() and not self._has_ended():
                if (left := end - time.monotonic()) <= 0:
                    raise TimeoutError(f"{self.name} is still running after {timeout} s")
                self._changed.wait(min(left, _POLL_SECONDS))

    def _give(self, condition: StopCondition) -> None:
        with self._changed:
            self._condition, self._number, self._stop = condition, self._number + 1, None
            self._changed.notify_all()

    def _run_until(self, condition: StopCondition, timeout: float | None) -> Stop | None:
        self._give(condition)
        return self.wait(timeout)

    def _recording(self) -> ProcessRecording:
        """The recording so far. The caller must hold `_reading`."""
        if self._cached_recording is None or self._cached_recording.journal.header is None:
            self._cached_recording = ProcessRecording(self._folder)
        self._cached_recording.read_journal()
        return self._cached_recording

    def _at(self, pattern: str, condition: StopCondition) -> StopCondition:
        with self._reading:
            return breakpoints.at_pattern(self._recording(), condition, pattern)

    def _matches_filter(self, key: Records) -> bool:
        if not (wanted := self._condition.wanted):
            return True
        with self._reading:
            node = (process := self._recording()).nodes[int(key["node"][0])]
            return wanted(node, process.graphs.source_op(node))

    def _fetch(self, stop: Stop, index: int) -> Path:
        path = values.path_of(self._folder, *values.keys_of(stop._tensors)[index])
        if not path.exists():
            self._request_value(stop, index)
            self._wait_until(lambda: path.exists() or self._stop is not stop, None)
        if not path.exists():
            raise Error("the job has gone on, and the value with it", "read it while it is paused")
        return path

    def _request_value(self, stop: Stop, index: int) -> None:
        raise NotImplementedError

    def _describe(self, key: Records, tensors: Records) -> Stop:
        with self._reading:
            process = self._recording()
            where = Row(at_key(process, key))
            listed = Row(tensors_of(process, tensors, process.nodes[int(key["node"][0])]))
        stop = Stop({name: where[name] for name in _WHERE}, inputs=[], outputs=[])
        stop._key, stop._tensors = key, tensors
        for index, role in enumerate(tensors["role"]):
            side = "inputs" if role == Role.INPUT else "outputs"
            tensor = Tensor(listed[side][len(stop[side])])
            tensor["health"] = tensor["health"] and Row(tensor["health"])
            tensor._fetch = lambda index=index: self._fetch(stop, index)  # type: ignore[misc]
            stop[side].append(tensor)
        return stop

    def _keep_value(self, path: Path) -> None:
        """Counts a stored value against the size limit, and deletes the oldest ones beyond it."""
        self._values.append((path, size := path.stat().st_size))
        self._value_bytes += size
        while self._values[0][0] != path and (
            self._value_bytes > self._max_bytes or len(self._values) > _MOST_VALUES
        ):
            oldest, size = self._values.popleft()
            oldest.unlink(missing_ok=True)
            self._value_bytes -= size

    def _close(self) -> None:
        with self._changed:
            self._closed, self._stop = True, None
            self._changed.notify_all()
        for unfinished in self._folder.rglob("*.arriving"):
            unfinished.unlink(missing_ok=True)
