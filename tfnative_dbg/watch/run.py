"""A recording that this process is making."""

import atexit
import contextlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tfnative_dbg.errors import Error, NonFiniteError
from tfnative_dbg.recording import metadata
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.table import Table
from tfnative_dbg.report.recording import Recording, folder_of
from tfnative_dbg.stream import sender_process
from tfnative_dbg.watch import hooks, step_reruns
from tfnative_dbg.watch.feed import Feed
from tfnative_dbg.watch.options import Options


class Run(Recording):
    """Records from when it is made until `stop()`, or the end of its `with` block."""

    def __init__(
        self,
        out: Path | None,
        options: Options,
        on_health: Callable[[Table], object] | None,
        watch_fn: Callable[[Any, Any], Any] | None = None,
        only_asked: bool = False,
    ) -> None:
        hooks.prepare(hooks.load(), options.level)
        from tfnative_dbg.watch.recorder import ProcessRecorder

        super().__init__(folder_of(self, out, "tfndbg-run-"))
        self._owner = os.getpid()
        metadata.create(self.path, options.as_metadata() | {"temporary": out is None})
        try:
            self._writer = ProcessRecorder(self.path, options, None, watch_fn, only_asked)
        except Exception:
            (self.path / metadata.RECORDING).unlink()
            raise
        self._feed = Feed(self._writer.folder, on_health) if on_health else None
        self._running = True
        atexit.register(self.stop)

    def step(self) -> int:
        """Starts the next step of eager code, and returns its number. The first is 1."""
        from tfnative_dbg.watch import _hooks

        if self._writer.handle is None:
            raise Error("this watch has ended", "call step() inside the `with dbg.watch()` block")
        if self._writer.watch_filter:
            self._writer.watch_filter.next_eager_step()
        return _hooks.mark_step(self._writer.handle)

    def _folder(self) -> Folder:
        if self._running and self._writer.observer:
            from tfnative_dbg.watch import _hooks
            from tfnative_dbg.watch.observer import muted

            _hooks.settle_devices()
            with muted():
                self._writer.observer.catch_up()
        return super()._folder()

    def findings(self) -> Table:
        if self._running:
            folder = self._folder()
            step_reruns.rerun_pending(folder.parts, folder.metadata, ended=False)
            step_reruns.compare_pending(folder.parts)
        return super().findings()

    def stop(self) -> None:
        """Ends the watch. Raises what `on_health` raised, if anything."""
        self._stop(None)

    def _stop(self, uncaught: BaseException | None) -> None:
        if not self._running:
            return
        self._running = False
        atexit.unregister(self.stop)
        self._writer.stop(uncaught)
        if os.getpid() != self._owner:
            return
        # Without our part, the folder may hold another run's recording by now.
        if self._writer.has_part:
            self._close()
            step_reruns.finish(self.path)
        if self._writer.sender:
            sender_process.wait_for(self._writer.sender)
        if self._feed:
            self._feed.stop()
            if self._feed.failure:
                raise self._feed.failure
        # A birth on a background thread is raised by the next op, and there may have been none.
        if self._writer.observer and uncaught is None:
            self._writer.observer.stop_on_nan()

    def _close(self) -> None:
        try:
            if metadata.read(self.path).get("damaged"):
                self._writer.tell_of_loss(f"{metadata.RECORDING} was overwritten")
            # On a full disk, the report will say that the end is unknown.
            with contextlib.suppress(OSError):
                metadata.close(self.path)
        except Error:
            self._writer.tell_of_loss(f"{metadata.RECORDING} cannot be read")

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._stop(error)
        # A notebook shows nothing of a block's own accord. Its module is loaded only in one.
        if "ipykernel" in sys.modules and not isinstance(error, NonFiniteError):
            self._show_in_notebook()

    def _show_in_notebook(self) -> None:
        from IPython import get_ipython
        from IPython.display import display

        with contextlib.suppress(Error):
            if hasattr(get_ipython(), "kernel") and len(found := self.findings()):
                display(found)
