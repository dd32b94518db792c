"""A kernel, as the table of a part describes it."""

from dataclasses import dataclass, field

from tfnative_dbg.recording.names import asked_op, dtype_name
from tfnative_dbg.recording.table import Row


class PythonLine(Row):
    def __str__(self) -> str:
        return f"{self['file']}:{self['line']}"


def python_line(file: str, line: int, function: str, text: str) -> PythonLine:
    return PythonLine(file=file, line=line, function=function, text=text or None)


def line_in(fields: dict[str, str]) -> PythonLine | None:
    if not fields.get("python_line", "").isdecimal():
        return None
    file, function, text = (fields.get(f"python_{key}", "") for key in ("file", "function", "text"))
    return python_line(file, int(fields["python_line"]), function, text)


@dataclass(frozen=True)
class Node:
    """A kernel, with its totals. The empty one stands for those that found the table full."""

    fields: dict[str, str] = field(default_factory=dict)
    calls: int = 0
    filtered_calls: int = 0
    failed_calls: int = 0
    nonfinite_calls: int = 0
    total_ns: int = 0
    unread: int = 0

    def __getitem__(self, key: str) -> str:
        return self.fields.get(key, "")

    def listed(self, key: str) -> list[str]:
        return self[key].split("\n") if self[key] else []

    @property
    def op(self) -> str:
        return asked_op(self["op"])

    @property
    def is_xla(self) -> bool:
        return "::Xla" in self["class"] and "XlaCompileOp" not in self["class"]

    def dtypes(self, key: str) -> list[str]:
        return [dtype_name(int(number)) for number in self.listed(key) if number.isdecimal()]

    @property
    def python(self) -> PythonLine | None:
        """The line that ran an eager op, or that called the function whose argument this is."""
        return line_in(self.fields)
