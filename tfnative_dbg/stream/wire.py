"""What our sender and our server say to each other, beside TensorFlow's own service.

An event for each tensor would cost more than the model. So the sender mirrors the files of its part
in bulk, and each answer carries the server's order. A file goes by its number here, never by name.
"""

import json
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

SERVICE, METHOD = "tfndbg.Mirror1", "Exchange"
PIECE_BYTES = 2 << 20
# The first two are changed in place. The others appear once they are whole.
FILES = (
    *("table.bin", "events.bin", "values/{}-{}-{}.npy", "call-{}/node.pb", "call-{}/input-{}.pb"),
    *("process.json", "stream.json", "hang.json", "stack.json", "maps.txt", "python-stack.txt"),
)
TABLE, EVENTS, VALUE, NODE, INPUT = range(5)
_LENGTH = struct.Struct("<I")


class Piece(NamedTuple):
    file: int
    numbers: Sequence[int]
    offset: int
    # Of a file that appears whole.
    total: int
    data: bytes | memoryview


def pack(header: dict[str, Any], pieces: Sequence[Piece]) -> bytes:
    text = json.dumps(header | {"pieces": [[*p[:-1], len(p.data)] for p in pieces]}).encode()
    return b"".join([_LENGTH.pack(len(text)), text, *(piece.data for piece in pieces)])


def unpack(message: bytes) -> tuple[dict[str, Any], list[Piece]]:
    """Raises ValueError."""
    try:
        start = _LENGTH.size + _LENGTH.unpack_from(message)[0]
        header, pieces = json.loads(message[_LENGTH.size : start]), []
        for file, numbers, offset, total, size in header["pieces"]:
            if not all(
                type(n) is int and 0 <= n < 1 << 64 for n in (file, offset, total, size, *numbers)
            ):
                raise ValueError("a piece is not described by whole numbers")
            if len(numbers) != FILES[file].count("{}") or start + size > len(message):
                raise ValueError("a piece does not fit its file or its message")
            pieces.append(Piece(file, numbers, offset, total, memoryview(message)[start:][:size]))
            start += size
    except (struct.error, LookupError, TypeError, RecursionError) as error:
        raise ValueError(f"the message is malformed: {error!r}") from error
    return header, pieces
