"""A fuzzer that has loaded TensorFlow once, and forks for each run."""

import ctypes
import enum
import mmap
import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tfnative_dbg.errors import Error

LONGEST_ENTRY = 1 << 20
_REPLY = b"tfndbg: "
_POLL_SECONDS = 0.02
_SECONDS_TO_DIE = 10
_LONGEST_LOG = 32 << 20
_EDGES = re.compile(rb" cov: (\d+)")
# The sanitizers report signals, with a stack. Names are looked up later, once for each address.
_SANITIZER_OPTIONS = "symbolize=0:color=never:log_path=stderr"
_SIGNALS = ("segv", "bus", "abrt", "ill", "fpe")
_FLAGS = (*(f"-handle_{name}=0" for name in _SIGNALS), "-timeout=0", "-detect_leaks=0")
_VARIABLES = {
    "ASAN_OPTIONS": f"{_SANITIZER_OPTIONS}:handle_abort=1:handle_sigill=1:print_legend=0",
    "UBSAN_OPTIONS": f"{_SANITIZER_OPTIONS}:halt_on_error=0",
}


class Stage(enum.IntEnum):
    """The code of the op that was running. As in native/fuzz/progress.h."""

    KERNEL = 0
    CONSTRUCTOR = 1
    SHAPE_FUNCTION = 2


class Progress(ctypes.Structure):
    """As in native/fuzz/progress.h."""

    _fields_ = (
        *(
            (name, ctypes.c_uint64)
            for name in (
                *("most_inputs", "caution", "inputs", "accepted", "oversized", "heartbeat"),
                *("allocation_failed", "stage", "size"),
            )
        ),
        ("input", ctypes.c_uint8 * LONGEST_ENTRY),
        ("traits", ctypes.c_uint64 * 2 * 4096),
    )


@dataclass(frozen=True)
class Ending:
    status: int
    log: str
    # The call that the process died in.
    entry: bytes | None
    timed_out: bool
    oversized: bool
    made_a_call: bool
    stage: Stage


class Server:
    def __init__(
        self, program: Path, target: Mapping[str, str], folder: Path, profile: Path
    ) -> None:
        """`target` has the variables that tell the harness what to fuzz."""
        folder.mkdir()
        self._folder, self._log = folder, folder / "log"
        with (folder / "progress").open("w+b") as file:
            file.write(bytes(ctypes.sizeof(Progress)))
            file.flush()
            self.progress = Progress.from_buffer(mmap.mmap(file.fileno(), 0))
        variables = {
            **target,
            "_TFNDBG_FUZZ_PROGRESS": file.name,
            "LLVM_PROFILE_FILE": str(profile),
        }
        with (folder / "start.log").open("wb") as log:
            self._process = subprocess.Popen(
                [program],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=folder,
                env=os.environ | _VARIABLES | variables,
                # Ctrl-C is for the driver, which then ends the run cleanly.
                start_new_session=True,
            )

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()

    def _reply(self) -> bytes:
        assert self._process.stdout
        for line in self._process.stdout:
            if line.startswith(_REPLY):
                return line.removeprefix(_REPLY).rstrip(b"\n")
        said = (self._folder / "start.log").read_text("utf-8", "replace")[-2000:].strip()
        raise Error(
            f"the fuzzer ended by itself, with status {self._process.wait()}:\n{said}",
            "check that a script can load and call the same kernels",
        )

    def introduction(self) -> tuple[int, bytes]:
        """How many kernels it can fuzz, and the OpDef. To be read first, and once."""
        kernels, _, definition = self._reply().partition(b" ")
        return int(kernels), bytes.fromhex(definition.decode())

    def edges(self) -> int:
        """libFuzzer's count of what the current run has covered."""
        with self._log.open("a+b") as log:
            log.seek(max(log.tell() - 65536, 0))
            return max(map(int, _EDGES.findall(log.read())), default=0)

    def _wait(self, child: int, timeout: float) -> bool:
        """Returns whether one call took too long."""
        assert self._process.stdout
        progress, timed_out = self.progress, False
        heartbeat, since = progress.heartbeat, time.monotonic()
        while not select.select([self._process.stdout], [], [], _POLL_SECONDS)[0]:
            if self._log.stat().st_size > _LONGEST_LOG:
                progress.most_inputs = 0
            if progress.heartbeat != heartbeat or heartbeat % 2 == 0:
                heartbeat, since = progress.heartbeat, time.monotonic()
            elif time.monotonic() - since > timeout + (_SECONDS_TO_DIE if timed_out else 0):
                os.kill(child, signal.SIGKILL if timed_out else signal.SIGABRT)
                timed_out = True
        return timed_out

    def run(self, arguments: Sequence[object], timeout: float) -> Ending:
        progress = self.progress
        progress.heartbeat = 0
        self._log.write_bytes(b"")
        words = [self._log, *_FLAGS, f"-max_len={LONGEST_ENTRY}", *arguments, ""]
        assert self._process.stdin
        self._process.stdin.write(b"".join(os.fsencode(str(word)) + b"\0" for word in words))
        timed_out = self._wait(int(self._reply()), timeout)
        status = os.waitstatus_to_exitcode(int(self._reply()))
        return Ending(
            status,
            self._log.read_text("utf-8", "replace"),
            ctypes.string_at(progress.input, progress.size) if progress.heartbeat % 2 else None,
            timed_out,
            bool(progress.allocation_failed),
            progress.heartbeat > 0,
            Stage(progress.stage),
        )

    def run_alone(self, entry: bytes, timeout: float) -> Ending:
        (file := self._folder / "entry").write_bytes(entry)
        return self.run([file], timeout)
