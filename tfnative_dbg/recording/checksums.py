"""Checksums of a part's journal and ring, which are stored once nothing writes to them."""

import contextlib
import json
import zlib
from collections.abc import Container
from pathlib import Path

from tfnative_dbg.recording import metadata
from tfnative_dbg.recording.files import JOURNAL, RING

STORED = "checksums.json"
_CHUNK_BYTES = 1 << 20


def _crc32(path: Path) -> int | None:
    checksum = 0
    try:
        with path.open("rb", buffering=0) as file:
            while chunk := file.read(_CHUNK_BYTES):
                checksum = zlib.crc32(chunk, checksum)
    except OSError:
        return None
    return checksum


def store(part: Path, replaced: Container[str] = ()) -> None:
    """A file that was replaced while it was written gets a checksum that nothing matches."""
    sums = {name: -1 if name in replaced else _crc32(part / name) for name in (JOURNAL, RING)}
    # On a full disk, the part goes without.
    with contextlib.suppress(OSError):
        metadata.write(part / STORED, sums)


def changed_files(part: Path) -> list[str]:
    """Empty for a part that has no checksums."""
    try:
        stored = json.loads((part / STORED).read_bytes())
        return [name for name in (JOURNAL, RING) if stored[name] != _crc32(part / name)]
    except FileNotFoundError:
        return []
    except (OSError, ValueError, KeyError, TypeError):
        return [STORED]
