"""Starts a sender and waits for it. Runs in the job and in its launcher."""

import contextlib
import select
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from tfnative_dbg.environment import settings

# Inside a process's recording folder. It exists for as long as the sender runs.
FOLDER = "stream"
SECONDS_TO_FINISH = 30
_SECONDS_TO_START = 5
_QUIET = {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0", "GRPC_VERBOSITY": "NONE"}


def start_sender(folder: Path, addresses: Sequence[str]) -> "subprocess.Popen[bytes]":
    sender = subprocess.Popen(
        [sys.executable, "-m", "tfnative_dbg.stream.sender", folder.absolute(), *addresses],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        cwd=folder,
        env=settings.helper_environment() | _QUIET,
        # It outlives Ctrl-C, to send how the job ended.
        start_new_session=True,
    )
    assert sender.stdout
    with sender.stdout:
        select.select([sender.stdout], [], [], _SECONDS_TO_START)
    return sender


def wait_for(sender: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(subprocess.TimeoutExpired):
        sender.wait(SECONDS_TO_FINISH)


def wait_for_all(recording: Path) -> None:
    """Waits for every sender of a recording. Each removes its FOLDER as its last act."""
    end = time.monotonic() + SECONDS_TO_FINISH
    while any(recording.glob(f"process-*/{FOLDER}")) and time.monotonic() < end:
        time.sleep(0.05)
