"""Look at recordings and step live jobs, in TensorBoard."""

import argparse
import signal
import threading
from pathlib import Path

from tfnative_dbg.errors import Error
from tfnative_dbg.recording.runs import RUNS
from tfnative_dbg.stream.addresses import DEFAULT_PORT


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", type=Path, metavar="DIR", help=f"recordings (default: {RUNS})")
    add("--port", type=int, help="the page's; 0 takes a free one (default: 6006, or the next)")
    add(
        "--debugger-port",
        type=int,
        metavar="PORT",
        help=f"for live jobs; 0 takes a free one (default: {DEFAULT_PORT}, if that is free)",
    )


def main(arguments: argparse.Namespace) -> int:
    if arguments.folder and not arguments.folder.is_dir():
        raise Error(f"{arguments.folder} is not a folder", "name a recording, or a folder of them")
    try:
        from tfnative_dbg.ui import bundle, launch
    except ModuleNotFoundError as error:
        # An older TensorBoard imports this, which a newer setuptools lacks.
        package = "'setuptools<81'" if error.name == "pkg_resources" else "tensorboard"
        raise Error(f"TensorBoard cannot start: {error}", f"pip install {package}") from error

    bundle.find()
    ending = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: ending.set())
    address = launch.start(arguments.folder or RUNS, arguments.port, arguments.debugger_port)
    print(f"open {address}", flush=True)
    while not ending.wait(0.2):
        pass
    return 0
