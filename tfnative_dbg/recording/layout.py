"""The bytes of a part, as native/recorder/format.h writes them."""

import enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

Records = NDArray[Any]

COMMIT_MARK = 0xC0DE
STORED_DIMS = 8
COUNTS = ("count", "nan", "neg_inf", "negative", "zero", "positive", "pos_inf")
MOMENTS = ("min", "max", "mean", "variance")


class Type(enum.IntEnum):
    NODE = 1
    FUNCTION = 2
    CLOCK = 3
    NOTE = 4
    CALL = 5
    TENSOR = 6
    PROBE = 7
    INTERRUPTED = 8
    FLOW = 9
    HOP = 10
    DETAIL = 11
    COPY = 12
    LOG = 13
    DIGEST = 14
    IN_FLIGHT = 15
    CALLER = 16
    LOOP = 17
    CRASH = 18
    PAUSE = 19
    SURVIVED = 20
    CALL_DETAIL = 21


CHANGING = (Type.IN_FLIGHT, Type.LOOP, Type.PAUSE)


class InFlightKind(enum.IntEnum):
    KERNEL = 0
    ASYNC_KERNEL = 1
    STEP = 2


class Role(enum.IntEnum):
    OUTPUT = 0
    INPUT = 1
    VARIABLE = 2


class Source(enum.IntEnum):
    COMPUTED = 0
    FED = 1
    INPUT = 2


class FlowFlag(enum.IntFlag):
    HAS_NAN = 1
    USED = 2
    LEFT = 4
    UNUSED = 8


class Unread(enum.IntFlag):
    NOT_NUMBERS = 1
    UNKNOWN_DTYPE = 2
    ACCELERATOR_MEMORY = 4
    UNINITIALIZED = 8
    OVERWRITTEN = 16
    INSIDE_STEP = 32


def _fields(kind: str, *names: str) -> list[tuple[Any, ...]]:
    return [(name, kind) for name in names]


_COMMIT = [("size", "<u4"), ("type", "<u2"), ("mark", "<u2")]
_KEY = [
    *_COMMIT,
    ("call", "<u8"),
    *_fields("<i8", "time_ns", "step"),
    *_fields("<u4", "function", "node", "thread", "iteration"),
]
_WITH_FIELDS = [*_COMMIT, *_fields("<u4", "fields_offset", "id")]

_CALL = np.dtype([*_KEY, ("duration_ns", "<i8"), *_fields("<u4", "status", "spare")])

JOURNAL_HEADER = np.dtype(
    [
        ("magic", "S8"),
        *_fields("<u8", "data_offset", "refused", "unlisted_calls"),
        *_fields("<u8", "unlisted_unread_calls", "lost_flows", "unsettled_calls"),
        ("unguarded_tensors", "<u8"),
    ]
)
RING_HEADER = np.dtype(
    [
        ("magic", "S8"),
        *_fields("<u8", "data_offset", "block_bytes", "block_count"),
        ("dropped", "<u8", 32),
        ("spare", "<u8", 28),
    ]
)
BLOCK_ENTRY = np.dtype([("sequence", "<u8"), *_fields("<u4", "type", "spare")])
NODE_TOTALS = ("calls", "filtered_calls", "failed_calls", "nonfinite_calls", "total_ns", "unread")

RECORDS: dict[int, np.dtype[Any]] = {
    Type.NODE: np.dtype([*_WITH_FIELDS, *_fields("<u8", *NODE_TOTALS)]),
    Type.FUNCTION: np.dtype(_WITH_FIELDS),
    Type.CLOCK: np.dtype([*_COMMIT, *_fields("<i8", "monotonic_ns", "realtime_ns")]),
    Type.NOTE: np.dtype(_WITH_FIELDS),
    Type.CALL: _CALL,
    Type.INTERRUPTED: _CALL,
    Type.PROBE: np.dtype([*_KEY, *_fields("<u4", "fields_offset", "spare")]),
    Type.CALL_DETAIL: np.dtype([*_KEY, *_fields("<u4", "fields_offset", "spare")]),
    Type.FLOW: np.dtype(
        [
            *_COMMIT,
            *_fields("<u4", "id", "flags", "source", "slot", "length", "spare"),
            ("count", "<u8"),
            ("witness", "<f8"),
        ]
    ),
    Type.HOP: np.dtype([*_KEY, *_fields("<u4", "flow", "spare")]),
    Type.DETAIL: np.dtype(_WITH_FIELDS),
    Type.COPY: np.dtype(
        [*_COMMIT, *_fields("<u4", "fields_offset", "node"), *_fields("<u8", "calls", "bytes")]
    ),
    Type.LOG: np.dtype([*_KEY, ("fields_offset", "<u4"), *_fields("<u2", "severity", "piece")]),
    Type.DIGEST: np.dtype([*_KEY, *_fields("<u4", "slot", "role"), ("digest", "<u8")]),
    Type.IN_FLIGHT: np.dtype(
        [*_KEY, ("kind", "<u4"), *_fields("<i4", "group_size", "group_key", "instance_key")]
    ),
    Type.CALLER: np.dtype(_WITH_FIELDS),
    Type.LOOP: np.dtype([*_KEY, *_fields("<u4", "repeats", "spare")]),
    Type.PAUSE: np.dtype(_KEY),
    Type.SURVIVED: np.dtype(_KEY),
    Type.CRASH: np.dtype(
        [
            *_KEY,
            ("fields_offset", "<u4"),
            *_fields("<i4", "signal", "code", "spare"),
            ("address", "<u8"),
            ("stack", "<u8", 64),
        ]
    ),
    Type.TENSOR: np.dtype(
        [
            *_KEY,
            ("slot", "<u4"),
            *_fields("u1", "dtype", "rank", "role", "unread"),
            ("dims", "<i8", STORED_DIMS),
            *_fields("<i8", *COUNTS),
            *_fields("<f8", *MOMENTS),
        ]
    ),
}
