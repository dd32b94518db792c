"""A kernel, as the journal of a part describes it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from tfnative_dbg.recording.names import dtype_name
from tfnative_dbg.recording.ops import Trait, asked_op, has_trait
from tfnative_dbg.recording.table import Row

_Value = TypeVar("_Value")


class PythonLine(Row):
    """A Row and not a TypedDict, since users read it both by key and by attribute."""

    file: str
    line: int
    function: str
    text: str | None

    def __str__(self) -> str:
        return f"{self['file']}:{self['line']}"


def python_line(file: str, line: int, function: str, text: str) -> PythonLine:
    return PythonLine(file=file, line=line, function=function, text=text or None)


def line_in(fields: Mapping[str, str]) -> PythonLine | None:
    if not fields.get("python_line", "").isdecimal():
        return None
    file, function, text = (fields.get(f"python_{key}", "") for key in ("file", "function", "text"))
    return python_line(file, int(fields["python_line"]), function, text)


class _Field(Generic[_Value]):
    """One of the text fields of a node's record, parsed when it is read."""

    def __init__(self, key: str, parse: Callable[[str], _Value]) -> None:
        self._key, self._parse = key, parse

    def __get__(self, node: "Node", _: type) -> _Value:
        return self._parse(node._fields.get(self._key, ""))


def _lines(text: str) -> list[str]:
    return text.split("\n") if text else []


def _dtypes(text: str) -> list[str]:
    return [dtype_name(int(number)) for number in _lines(text) if number.isdecimal()]


def _attributes(text: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in _lines(text))


@dataclass(frozen=True)
class Node:
    """A kernel and its totals. What the record does not say is empty or false."""

    _fields: Mapping[str, str] = field(default_factory=dict)
    calls: int = 0
    filtered_calls: int = 0
    failed_calls: int = 0
    nonfinite_calls: int = 0
    total_ns: int = 0
    unread: int = 0

    name = _Field("name", str)
    # The op that the user asked for, and what oneDNN or Grappler made of it.
    op = _Field("op", asked_op)
    ran_as = _Field("op", str)
    # The later ops of a fused kernel, or all the ops of a chain of unary ones.
    merged_ops = _Field("merged_ops", _lines)
    attributes = _Field("attributes", _attributes)
    device = _Field("device", str)
    requested = _Field("requested", str)
    kernel_class = _Field("class", str)
    file = _Field("file", str)
    library = _Field("library", str)
    # The function or the session's graph that it is in. An eager op has none.
    graph = _Field("graph", str)
    # The tensors that feed it, as in a NodeDef, and the op's own names for them.
    inputs = _Field("inputs", _lines)
    arguments = _Field("arguments", _lines)
    input_dtypes = _Field("input_dtypes", _dtypes)
    output_dtypes = _Field("output_dtypes", _dtypes)
    # The variable whose handle was its first input, on its first call. An eager op has none.
    variable = _Field("variable", str)
    # For an eager op of a gradient, the forward op.
    gradient_of = _Field("gradient_of", str)
    eager = _Field("eager", bool)
    in_loop = _Field("in_loop", bool)
    stateful = _Field("stateful", bool)
    # It only forwards an existing buffer, as Identity does.
    passes = _Field("passes", bool)
    # Its outputs may go unscanned while its inputs are taken to be finite.
    trusts_inputs = _Field("trusts_inputs", bool)
    # Its executor runs no _Arg kernels, so the function's arguments were not scanned.
    unseen_arguments = _Field("unseen_arguments", bool)

    @property
    def is_listed(self) -> bool:
        """False for the placeholder node of kernels that first ran after the journal was full."""
        return bool(self._fields)

    @property
    def is_xla(self) -> bool:
        return has_trait(self.kernel_class, Trait.XLA_KERNEL_CLASS)

    @property
    def python(self) -> PythonLine | None:
        """The line that ran an eager op, or that called the function whose argument this is."""
        return line_in(self._fields)
