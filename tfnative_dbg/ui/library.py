"""The jobs that the tab can show: each part of each recording under the logdir, and live ones."""

import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from tfnative_dbg.errors import Error, notice
from tfnative_dbg.recording.metadata import RECORDING
from tfnative_dbg.recording.runs import RUNS
from tfnative_dbg.recording.saved_steps import RERUN
from tfnative_dbg.server.worker import Worker
from tfnative_dbg.stream.addresses import DEFAULT_SERVER_MB
from tfnative_dbg.ui.job import Job

if TYPE_CHECKING:
    from tfnative_dbg.server.server import Server

_MOST_OPEN = 4


class Library:
    def __init__(self, root: Path | None, port: int | None) -> None:
        self._root = root and root.absolute()
        self._lock = threading.Lock()
        self._open: dict[str, Job] = {}
        self._parts: dict[str, Path] = {}
        self.server: Server | None = None
        if port is not None:
            self._serve(port, root if root and not (root / RECORDING).exists() else RUNS)

    def _serve(self, port: int, runs: Path) -> None:
        try:
            from tfnative_dbg.server.server import Server
        except ModuleNotFoundError as error:
            raise Error(f"live jobs need {error.name}", "install it, or give no port") from error
        self.server = Server(
            port, None, True, "127.0.0.1", None, False, DEFAULT_SERVER_MB, runs.absolute()
        )
        notice(f"live jobs can stream to {self.server.address}, and are recorded in {runs}")

    @property
    def workers(self) -> dict[Path, Worker]:
        return {each._folder: each for each in self.server.workers} if self.server else {}

    def names(self) -> list[str]:
        """The live ones and then the others, newest first, each as FOLDER/PART."""
        root, live = self._root, self.workers
        parts = {f"live/{part.parent.name}/{part.name}": part for part in reversed(live)}
        if root:
            files = [file for deep in ("", "*/", "*/*/") for file in root.glob(deep + RECORDING)]
            for file in sorted(files, key=os.path.getmtime, reverse=True):
                for part in sorted({*file.parent.glob("process-*/")} - live.keys()):
                    parts[str(root.name / part.relative_to(root))] = part
                    for inside in sorted(part.glob(f"call-*/{RERUN}/process-*/")):
                        parts[str(root.name / inside.relative_to(root))] = inside
        self._parts = parts
        return list(parts)

    def label(self, name: str) -> str:
        if not (worker := self.worker(name)):
            outer, is_rerun, _ = name.partition(f"/{RERUN}/")
            return f"inside a rerun step: {outer}" if is_rerun and "/call-" in outer else name
        script = Path(*worker._script[:1]).name or "a session"
        state = "silent" if worker._is_silent else worker.state
        return f"{script}, {state}: {name.removeprefix('live/')}"

    def worker(self, name: str) -> Worker | None:
        return self.workers.get(self._parts.get(name, Path()))

    def job(self, name: str) -> Job:
        """The name comes from the browser, so it is only looked up, never used as a path."""
        with self._lock:
            if not (job := self._open.pop(name, None)):
                if name not in self._parts and name not in self.names():
                    raise Error(f"there is no job {name}", "choose another")
                job = Job(self._parts[name], self.worker(name))
            self._open[name] = job
            if len(self._open) > _MOST_OPEN:
                del self._open[next(iter(self._open))]
            return job
