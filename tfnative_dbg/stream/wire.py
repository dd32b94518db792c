"""The protocol between our sender and our server, which runs beside TensorFlow's debug service.

An event for each tensor would cost more than the model. So the sender mirrors its process's
recording files in bulk, and each reply carries the server's stop condition. A file is identified by
its index in FILES, so a client never chooses a path.

Senders and servers of different releases talk to each other: never rename a JSON key.
"""

import json
import struct
from collections.abc import Sequence
from typing import NamedTuple, TypedDict, cast

from tfnative_dbg.stream.stop_conditions import StopConditionJson

SERVICE, METHOD = "tfndbg.Mirror1", "Exchange"
PIECE_BYTES = 2 << 20
# The first two are updated in place. The others are replaced atomically.
FILES = (
    *("table.bin", "events.bin", "values/{}-{}-{}.npy", "call-{}/node.pb", "call-{}/input-{}.pb"),
    *("process.json", "stream.json", "hang.json", "stack.json", "maps.txt", "python-stack.txt"),
)
TABLE, EVENTS, VALUE, NODE, INPUT = range(5)
_LENGTH = struct.Struct("<I")


class Piece(NamedTuple):
    """Some bytes of a file."""

    # An index in FILES, and the numbers for the braces in that name.
    file: int
    numbers: Sequence[int]
    offset: int
    # Total size, for files that are replaced atomically.
    total: int
    data: bytes | memoryview


class Header(TypedDict, total=False):
    """The JSON of a request. A server must not trust these types."""

    # In every request: the sender's id, the server's session (None in the first request), and the
    # number of the last stop condition that the sender has received.
    id: str
    session: str | None
    obeyed: int
    # In the first request: the job's command line, and whether the job is still waiting to start.
    script: list[str]
    is_starting: bool
    # Once the server has all records so far: the stop's records in hex if the job is paused, the
    # number of the condition that they answer, whether this is the last request, and the job's
    # recording.json.
    stop: str | None
    stopped_for: int
    closing: bool
    recording: dict[str, object]


class Reply(TypedDict):
    # Changes when the server restarts.
    session: str
    # The stop condition, and its number, which rises with each new one.
    order: StopConditionJson
    number: int
    # The condition's `new_from`. An older sender would refuse it in `order`.
    new_from: Sequence[int]
    # A bit for each of the stop's tensors whose value the server asks for.
    wanted: int


def pack(header: Header, pieces: Sequence[Piece]) -> bytes:
    text = json.dumps({**header, "pieces": [[*p[:-1], len(p.data)] for p in pieces]}).encode()
    return b"".join([_LENGTH.pack(len(text)), text, *(piece.data for piece in pieces)])


def unpack(message: bytes) -> tuple[Header, list[Piece]]:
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
    return cast(Header, header), pieces
