"""The process that sends one job process's recording to debug servers. Arguments: FOLDER ADDRESS...

It is separate so that the job neither imports gRPC nor shares its GIL, and so that the records of a
crash are still sent.
"""

import contextlib
import json
import os
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path

from tfnative_dbg.environment.processes import is_alive
from tfnative_dbg.errors import Error
from tfnative_dbg.recording import metadata
from tfnative_dbg.stream import control
from tfnative_dbg.stream.link import Link
from tfnative_dbg.stream.sender_process import FOLDER, SECONDS_TO_FINISH

_TICK_SECONDS = 0.05
_SECONDS_FOR_LAUNCHER = 2


def main(folder: Path, addresses: list[str]) -> None:
    shared = control.Control(folder / FOLDER)
    links = [Link(address, folder, shared, len(addresses)) for address in addresses]
    written = None

    def heartbeat_until(done: Callable[[], object], seconds: float = float("inf")) -> None:
        nonlocal written
        end = time.monotonic() + seconds
        while True:
            shared.beat()
            finished = done() or time.monotonic() > end
            status = {"dropped_values": shared.shared.dropped_values}
            status["links"] = {link.address: dict(link.status) for link in links}
            if status != written:
                metadata.write(folder / metadata.STREAM, written := status)
            if finished:
                return
            time.sleep(_TICK_SECONDS)

    def job_has_ended() -> bool:
        process = json.loads((folder / metadata.PROCESS).read_bytes())
        # A launcher stores the status only once Python has shut down, which can take a while.
        return bool(process["closed"] and not process["launcher"]) or not is_alive(process)

    shared.beat()
    for link in links:
        link.start()
    heartbeat_until(lambda: all(link.tried.is_set() for link in links))
    # The job waits for stdout to close, so that a server can stop it at its first kernel.
    os.close(sys.stdout.fileno())
    heartbeat_until(job_has_ended)
    heartbeat_until(lambda: "ended" in metadata.read(folder.parent), _SECONDS_FOR_LAUNCHER)
    for link in links:
        link.closing.set()
    heartbeat_until(lambda: not any(link.is_alive() for link in links), SECONDS_TO_FINISH - 5)
    for link in filter(Link.is_alive, links):
        link.status["error"] = "it had not caught up when the job ended"
    heartbeat_until(lambda: True)


if __name__ == "__main__":
    # A temporary recording is deleted when its job ends.
    with contextlib.suppress(FileNotFoundError, Error):
        main(Path(sys.argv[1]), sys.argv[2:])
    shutil.rmtree(Path(sys.argv[1], FOLDER), ignore_errors=True)
    os._exit(0)
