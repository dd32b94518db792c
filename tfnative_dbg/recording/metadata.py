"""The JSON files of a recording."""

import json
import uuid
from pathlib import Path
from typing import Any

from tfnative_dbg.errors import Error

FORMAT = 1
RECORDING = "recording.json"
PROCESS = "process.json"
STREAM = "stream.json"


def write(path: Path, content: dict[str, Any]) -> None:
    """A reader sees the old file or the new, whenever the writer dies."""
    partial = path.with_suffix(f".{uuid.uuid4().hex}.partial")
    partial.write_text(json.dumps(content, indent=1))
    partial.replace(path)


def unwritable(folder: Path, error: OSError) -> Error:
    return Error(f"cannot record in {folder}: {error.strerror}", "choose another folder")


def check_unused(folder: Path) -> None:
    if (folder / RECORDING).exists():
        raise Error(f"{folder} already holds a recording", "choose another folder, or remove it")


def create(folder: Path, content: dict[str, Any], join: bool = False) -> None:
    """To `join` is to add parts to a recording that another worker may have begun."""
    if join and (folder / RECORDING).exists():
        read(folder)
        return
    if not join:
        check_unused(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write(folder / RECORDING, {"format": FORMAT} | content)
    except OSError as error:
        raise unwritable(folder, error) from error


def read(folder: Path) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads((folder / RECORDING).read_bytes())
        newer = content["format"] > FORMAT
    except OSError as error:
        raise Error(
            f"{folder} is not a recording: {RECORDING}: {error.strerror}",
            "name a folder that `tfndbg run` or dbg.watch(out=...) has made",
        ) from error
    except (ValueError, KeyError, TypeError) as error:
        raise Error(f"{folder / RECORDING} is damaged: {error}", "record again") from error
    if newer:
        raise Error(
            f"{folder} has format {content['format']}, and this release reads up to {FORMAT}",
            "upgrade tfnative_dbg",
        )
    return content


def close(folder: Path, **ending: Any) -> None:
    """Of several workers, the first that failed says how the run ended."""
    content = read(folder)
    if not content.get("ended", {}).get("status"):
        write(folder / RECORDING, content | {"ended": ending})
