"""Receive tensors from jobs over gRPC, and record them."""

import argparse
import signal
import sys
import threading
from pathlib import Path

import tfnative_dbg as dbg
from tfnative_dbg.errors import notice
from tfnative_dbg.recording.runs import RUNS, new_folder
from tfnative_dbg.stream.addresses import DEFAULT_PORT, DEFAULT_SERVER_MB, TOKEN


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--port", type=int, default=DEFAULT_PORT, help="0 takes a free one (default: %(default)s)")
    add("--out", type=Path, metavar="DIR", help=f"default: {RUNS}/NNNN")
    add("--host", default="127.0.0.1", help=f"beyond loopback, it needs --tls and ${TOKEN}")
    add("--tls", nargs=2, metavar=("CERT", "KEY"), help="two PEM files")
    add("--insecure", action="store_true", help="ask for neither, as a stock client needs")
    add(
        "--max-mb",
        type=float,
        default=DEFAULT_SERVER_MB,
        metavar="MB",
        help="for each worker's records, and again for its values",
    )


def main(arguments: argparse.Namespace) -> int:
    from tfnative_dbg.recording.folder import Folder
    from tfnative_dbg.report.terminal import SHOWN_TENSORS, print_report

    options = {name: vars(arguments)[name] for name in ("host", "tls", "insecure", "max_mb")}
    ending, states = threading.Event(), dict[str, str]()
    out = arguments.out or new_folder()
    try:
        server = dbg.serve(arguments.port, out=out, **options)
    except dbg.Error:
        if not arguments.out:
            out.rmdir()
        raise
    with server:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: ending.set())
        print(f"serving on {server.address}, recording in {out}", flush=True)
        print(f"next: tfndbg run --stream {server.address} SCRIPT", flush=True)
        while not ending.wait(0.2):
            for worker in server.workers:
                if states.get(worker.name) != (state := worker.state):
                    states[worker.name] = state
                    notice(f"{worker.name}: {state}")
    print_report(Folder(out), sys.stdout, SHOWN_TENSORS)
    return 0
