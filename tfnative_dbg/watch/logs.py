"""Sets VLOG levels, and forwards TensorFlow's C++ messages to Python's logging."""

import logging
import os
import threading
from collections.abc import Mapping
from pathlib import Path

from tfnative_dbg.errors import Error
from tfnative_dbg.recording.damage import MISREADINGS
from tfnative_dbg.recording.logs import log_table
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.watch.options import VMODULE, vmodule
from tfnative_dbg.watch.python_hooks.patches import Patches

_POLL_SECONDS = 0.1
# A child of tf.get_logger(), whose handlers and level it has.
_LOGGER = "tensorflow.native"
_LEVELS = {"WARNING": logging.WARNING, "ERROR": logging.ERROR, "FATAL": logging.CRITICAL}


def set_vlog_levels(patches: Patches, levels: Mapping[str, int]) -> None:
    from tfnative_dbg.watch import _hooks

    if not levels or vmodule(levels) in os.environ.get(VMODULE, ""):
        return
    try:
        for pattern, level in levels.items():
            patches.callback(_hooks.set_vlog_level, pattern, _hooks.set_vlog_level(pattern, level))
    except RuntimeError as error:
        raise Error(str(error), f"set {VMODULE}={vmodule(levels)}, or use --vlog") from None


class Forwarder:
    """Reads the recording, so that no C++ thread ever waits for the GIL or for a handler."""

    def __init__(self, part: Path) -> None:
        self._part = ProcessRecording(part)
        self._reading = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="tfndbg-logs", daemon=True)
        self._thread.start()

    def forward(self) -> None:
        """Returns once every message so far has been handed to the logger."""
        logger = logging.getLogger(_LOGGER)
        with self._reading:
            try:
                rows = log_table(self._part)
            except MISREADINGS:
                # The files were overwritten, which must not make the job's op raise.
                return
            for row in rows:
                level = _LEVELS.get(row.severity, logging.INFO)
                if logger.isEnabledFor(level):
                    where = {"op": row.op, "node": row.node}
                    arguments = _LOGGER, level, row.file, row.line, "%s", (row.message,)
                    logger.handle(logger.makeRecord(*arguments, None, extra=where))

    def _follow(self) -> None:
        from tfnative_dbg.watch import _hooks

        # A handler may run ops, whose messages must not be recorded and forwarded in turn.
        _hooks.mute(True)
        while not self._stopping.wait(_POLL_SECONDS):
            self.forward()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()
        self.forward()
