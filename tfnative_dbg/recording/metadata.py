"""The JSON files of a recording."""

import json
import uuid
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, cast

from tfnative_dbg.errors import Error

FORMAT = 1
RECORDING = "recording.json"
PROCESS = "process.json"
STREAM = "stream.json"
ENDLESS_DATA = "endless-data.json"
EXIT = "exit.json"
MEMORY = "memory.json"
HOLDERS = "holders.json"
# These files hold a checksum of their other keys.
_CHECKED, _CHECKSUM = (RECORDING, PROCESS, EXIT, MEMORY, HOLDERS), "crc32"


class Ending(TypedDict, total=False):
    # The script's exit status, or minus the signal that ended it. dbg.watch() does not know it.
    status: int


class FileCoverage(TypedDict):
    file: str
    lines: int
    covered: int


class FuzzFigures(TypedDict, total=False):
    """Only `op` is there until a fuzzer has finished."""

    op: str
    inputs: int
    accepted: int
    oversized: int
    edges: int
    seconds: float
    seed: int
    coverage: list[FileCoverage]
    untimed: int
    # The kernel was not rebuilt, and ran under the guard.
    guard: bool


class Metadata(TypedDict, total=False):
    """recording.json."""

    format: int
    # All the fields of the watch's Options are stored. These are the ones that readers use.
    level: str
    ops: Sequence[str]
    nodes: Sequence[str]
    every: int
    max_mb: float
    allow: Sequence[str]
    keep_inputs: Sequence[str]
    stop_on_nan: bool
    xla: bool
    rerun: bool
    guard: bool
    compare: str | None
    hash: bool
    vlog: Mapping[str, int]
    watch_fn: str | None
    thread_name_filter: str | None
    selective: bool
    # From the launcher.
    command: Sequence[str]
    sanitize: Sequence[str]
    # Also from the launcher, to run the script again. The first release did not store these.
    cwd: str
    kernel_flags: Sequence[str]
    keep_optimizers: bool
    hang_after: float | None
    exit_on_hang: bool
    # The folder is removed when its watch is gone.
    temporary: bool
    # A debug server made the recording.
    served: bool
    # The core file that the recording was made from.
    core: str
    fuzz: FuzzFigures
    ended: Ending
    # Set by the reader, if the file is not as it was written.
    damaged: bool


class _SwappedOp(TypedDict):
    op: str
    library: str
    # Whether the user named this op. None if they named only files.
    asked: bool | None
    # None until the process ends normally.
    calls: int | None


class SwappedOp(_SwappedOp, total=False):
    # The flags that build the library, if the script's own dbg.swap() asked for it.
    flags: Sequence[str]


class ProcessInfo(TypedDict, total=False):
    """process.json. It is empty until the process has started its watch."""

    pid: int
    host: str
    script: list[str]
    started: int | None
    launcher: int | None
    forked_after_start: bool
    # Whether multiprocessing started it, and so may end it at any time.
    multiprocessing: bool
    closed: bool
    wheel: str
    git_version: str
    switched_off: list[str]
    probes: list[str]
    sanitized: list[str]
    unchecked_races: list[str]
    swapped: list[SwappedOp]
    # The TensorFlow error that ended the script. The line is (file, line, function, text).
    uncaught_status: int
    uncaught_message: str
    uncaught_line: tuple[str, int, str, str] | None
    stopped_on_nan: bool
    # Any other exception that ended it: its class, its message and its line.
    raised: tuple[str, str, tuple[str, int, str, str] | None]
    # The most resident memory that the process had had when its watch ended.
    peak_bytes: int
    # "stock" for a job that streamed with TensorFlow's own debug ops.
    client: str
    # As in Metadata.
    damaged: bool


def _checksum(content: Mapping[str, object]) -> int:
    return zlib.crc32(json.dumps(content).encode())


def _load(path: Path) -> dict[str, Any]:
    """Raises OSError or ValueError."""
    content = json.loads(path.read_bytes())
    if not isinstance(content, dict):
        raise ValueError("it is not a JSON object")
    # Older recordings have no checksum.
    if _CHECKSUM in content and content.pop(_CHECKSUM) != _checksum(content):
        content["damaged"] = True
    return content


def write(path: Path, content: Mapping[str, object]) -> None:
    """Atomically: a reader sees the old file or the new one, even if the writer dies."""
    if path.name in _CHECKED:
        content = {**content, _CHECKSUM: _checksum(content)}
    partial = path.with_suffix(f".{uuid.uuid4().hex}.partial")
    partial.write_text(json.dumps(content, indent=1))
    partial.replace(path)


def unwritable(folder: Path, error: OSError) -> Error:
    return Error(f"cannot record in {folder}: {error.strerror}", "choose another folder")


def check_unused(folder: Path) -> None:
    if (folder / RECORDING).exists():
        raise Error(f"{folder} already holds a recording", "choose another folder, or remove it")


def create(folder: Path, content: Metadata, join: bool = False) -> None:
    """With `join`, a recording that another worker has already created is shared."""
    if join and (folder / RECORDING).exists():
        read(folder)
        return
    if not join:
        check_unused(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write(folder / RECORDING, {"format": FORMAT, **content})
    except OSError as error:
        raise unwritable(folder, error) from error


def read(folder: Path) -> Metadata:
    try:
        content = cast(Metadata, _load(folder / RECORDING))
        newer = content["format"] > FORMAT
    except OSError as error:
        raise Error(
            f"{folder} is not a recording: {RECORDING}: {error.strerror}",
            "name a folder that `tfndbg run` or dbg.watch(out=...) has made",
        ) from error
    except (ValueError, KeyError, TypeError) as error:
        # The parts can be read without it.
        if any(folder.glob("process-*")):
            return {"format": FORMAT, "damaged": True}
        raise Error(f"{folder / RECORDING} is damaged: {error}", "record again") from error
    if newer:
        raise Error(
            f"{folder} has format {content['format']}, and this release reads up to {FORMAT}",
            "upgrade tfnative_dbg",
        )
    return content


def read_process(part: Path) -> ProcessInfo:
    try:
        return cast(ProcessInfo, _load(part / PROCESS))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError):
        return {"damaged": True}


def read_if_intact(path: Path) -> dict[str, Any]:
    """Empty if the file is missing or damaged."""
    try:
        content = _load(path)
    except (OSError, ValueError):
        return {}
    return {} if "damaged" in content else content


def read_exit_status(part: Path) -> int | None:
    """Raises ValueError if the file is damaged."""
    try:
        content = _load(part / EXIT)
    except OSError:
        return None
    if "damaged" in content or type(status := content.get("status")) is not int:
        raise ValueError(f"{EXIT} is not as it was written")
    return status


def close(folder: Path, status: int | None = None) -> None:
    """Stores how the run ended. With several workers, the first failure is the one kept."""
    ending: Ending = {} if status is None else {"status": status}
    content = read(folder)
    if not content.get("ended", {}).get("status"):
        write(folder / RECORDING, content | {"ended": ending})
