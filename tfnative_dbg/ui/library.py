"""The jobs that the tab can show: each part of each recording under the logdir, and live ones."""

import atexit
import shutil
import threading
from pathlib import Path
from typing import TYPE_CHECKING

import tfnative_dbg as dbg
from tfnative_dbg.errors import Error, notice
from tfnative_dbg.launch.recorded import RUNS, new_folder
from tfnative_dbg.recording.metadata import RECORDING
from tfnative_dbg.ui.job import Job

if TYPE_CHECKING:
    from tfnative_dbg.live.server import Server

_MOST_OPEN = 4


class Library:
    def __init__(self, root: Path | None, port: int | None) -> None:
        self._root = root and root.absolute()
        self._lock = threading.Lock()
        self._open: dict[str, Job] = {}
        self._parts: dict[str, Path] = {}
        self.server: Server | None = None
        if port is not None:
            self._serve(
                port, new_folder(root if root and not (root / RECORDING).exists() else RUNS)
            )

    def _serve(self, port: int, out: Path) -> None:
        atexit.register(self._remove_if_unused, out.absolute())
        try:
            self.server = dbg.serve(port, out=out, pause=True)
        except ModuleNotFoundError as error:
            raise Error(f"live jobs need {error.name}", "install it, or give no port") from error
        notice(f"live jobs can stream to {self.server.address}, and are recorded in {out}")

    def _remove_if_unused(self, out: Path) -> None:
        if not (self.server and self.server.workers):
            shutil.rmtree(out, ignore_errors=True)

    def names(self) -> list[str]:
        """The live ones and then the newest first, each as FOLDER/PART."""
        root, parts = self._root, {}
        if self.server:
            live = self.server.path
            parts = {f"live/{each.name}": live / each.name for each in self.server.workers[::-1]}
        if root:
            files = [file for deep in ("", "*/", "*/*/") for file in root.glob(deep + RECORDING)]
            for file in sorted(files, reverse=True):
                for part in sorted(file.parent.glob("process-*/")):
                    if not (self.server and part.parent == self.server.path):
                        parts[str(root.name / part.relative_to(root))] = part
        self._parts = parts
        return list(parts)

    def job(self, name: str) -> Job:
        """A name is looked up, and never made into a path."""
        with self._lock:
            if not (job := self._open.pop(name, None)):
                if name not in self._parts and name not in self.names():
                    raise Error(f"there is no job {name}", "choose another")
                workers = self.server.workers if self.server else []
                part = self._parts[name]
                job = Job(part, next((each for each in workers if each._folder == part), None))
            self._open[name] = job
            if len(self._open) > _MOST_OPEN:
                del self._open[next(iter(self._open))]
            return job
