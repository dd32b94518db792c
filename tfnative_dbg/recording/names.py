"""TensorFlow's names, as a user knows them."""

import re

# tensorflow::DataType. Stored recordings hold these numbers, which TensorFlow never reuses.
_DTYPES = (
    "invalid float32 float64 int32 uint8 int16 int8 string complex64 int64 bool qint8 quint8 "
    "qint32 bfloat16 qint16 quint16 uint16 complex128 float16 resource variant uint32 uint64 "
    "float8_e5m2 float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2fnuz int4 uint4 "
    "int2 uint2 float4_e2m1fn"
)
_DTYPE_NAMES = dict(enumerate(_DTYPES.split()))
# In the order of Element, in native/health/health.h.
ELEMENTS = (
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "bool"),
)
# absl::StatusCode
_STATUSES = (
    "OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS "
    "PERMISSION_DENIED RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED "
    "INTERNAL UNAVAILABLE DATA_LOSS UNAUTHENTICATED"
)
STATUS_NAMES = dict(enumerate(_STATUSES.split()))
# By the word that --compare takes.
OPTIMIZERS = {"xla": "XLA", "onednn": "oneDNN", "grappler": "Grappler"}
_TRACE = re.compile(r"__(?:inference|forward)_(.+)_\d+")


def dtype_name(number: int) -> str:
    return _DTYPE_NAMES.get(number, f"dtype{number}")


def short_device(device: str) -> str:
    return device.removeprefix("/job:localhost/replica:0/task:0").replace("/device:", "/")


def function_name(trace: str) -> str:
    """All traces of one Python function share its name."""
    found = _TRACE.fullmatch(trace)
    return found[1] if found else trace
