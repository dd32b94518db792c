"""gdb's side: settings, breakpoints, printers and the `tf` command."""

import contextlib
import os
import re
from collections.abc import Callable
from typing import Any, ClassVar

import gdb

from tfnative_dbg.debuggers.inside import session
from tfnative_dbg.debuggers.inside.objects import PRINTED
from tfnative_dbg.debuggers.inside.settings import GDB_SETTINGS, Setup
from tfnative_dbg.debuggers.inside.tensors import Unreadable


def _pattern(library: str) -> str:
    return re.sub(r"[^\w/]", ".", library, flags=re.ASCII) + "$"


def _type_name(kind: Any) -> str:
    return str(kind.strip_typedefs().unqualified().tag or kind)


def _referent(value: Any, codes: tuple[int, ...]) -> Any:
    while value.type.strip_typedefs().code in codes:
        value = value.referenced_value()
    return value


def _quietly(action: Callable[[], object]) -> None:
    """Hides gdb's warning about pending breakpoints. Only a command's output can be captured."""

    class Once(gdb.Command):  # type: ignore[misc]
        def invoke(self, *_: object) -> None:
            action()

    Once("_tfndbg", gdb.COMMAND_NONE)
    gdb.execute("_tfndbg", to_string=True)


class ComputeFinder(gdb.Breakpoint):  # type: ignore[misc]
    """Sets a breakpoint in an op's Compute, whose address is known once its kernel is built."""

    def __init__(self, ops: list[str]) -> None:
        super().__init__("tfndbg_found_compute", internal=True)
        self._ops = ops

    def stop(self) -> bool:
        if gdb.parse_and_eval("(char *) $rdi").string() in self._ops:
            entry = int(gdb.parse_and_eval("$rsi"))
            # A function's first line is its prologue, in which the arguments cannot be read yet.
            prologue_end = gdb.find_pc_line(entry).last
            gdb.Breakpoint(f"*{prologue_end + 1 if prologue_end else entry:#x}")
        return False


class WatchStart(gdb.Breakpoint):  # type: ignore[misc]
    def __init__(self, owner: session.Session) -> None:
        super().__init__("tfndbg_watch_started", internal=True)
        self._owner = owner

    def stop(self) -> bool:
        self._owner.send_node_pattern()
        return False


class SymbolReader(gdb.Function):  # type: ignore[misc]
    """Reads a library's symbols when it loads.

    This is a catchpoint's condition that is always false, because an editor would show even a
    silent stop.
    """

    _patterns: ClassVar[list[str]] = []

    @classmethod
    def add(cls, pattern: str) -> int:
        cls._patterns.append(pattern)
        return len(cls._patterns) - 1

    def invoke(self, index: Any) -> bool:
        gdb.execute(f"sharedlibrary {self._patterns[int(index)]}", to_string=True)
        return False


class Printer(gdb.ValuePrinter if hasattr(gdb, "ValuePrinter") else object):  # type: ignore[misc]
    def __init__(self, text: str) -> None:
        self._text = text

    def to_string(self) -> str:
        return self._text


class Command(gdb.Command):  # type: ignore[misc]
    __doc__ = f"Looks into TensorFlow.\n{session.HELP}"

    def __init__(self, owner: session.Session) -> None:
        super().__init__("tf", gdb.COMMAND_DATA)
        self._owner = owner

    def invoke(self, line: str, _: bool) -> None:
        try:
            print(self._owner.run(line))
        except (ValueError, gdb.error) as error:
            raise gdb.GdbError(str(error)) from None


class Gdb(session.Session):
    def read(self, address: int, size: int) -> bytes:
        try:
            return bytes(gdb.selected_inferior().read_memory(address, size))
        except (gdb.error, OverflowError):
            raise Unreadable(f"there is no memory at {address:#x}") from None

    def evaluate(self, expression: str) -> tuple[str, int]:
        value = _referent(gdb.parse_and_eval(expression), (gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_REF))
        if value.address is None:
            raise ValueError(f"{expression} is not in memory")
        return _type_name(value.type), int(value.address)

    def stack_pointers(self) -> list[tuple[int, int]]:
        if (selected := gdb.selected_thread()) is None:
            raise ValueError("the program is not running")
        frame, found = gdb.selected_frame(), []
        for thread in sorted(gdb.selected_inferior().threads(), key=lambda each: each != selected):
            thread.switch()
            found.append((thread.num, int(gdb.newest_frame().read_register("sp"))))
        selected.switch()
        frame.select()
        return found

    def stopped_in(self) -> tuple[str, int]:
        return gdb.newest_frame().name() or "", int(gdb.newest_frame().read_register("rdi"))

    def library_start(self, name: str) -> int | None:
        mappings = gdb.execute("info proc mappings", to_string=True)
        found = re.search(rf"^\s*(0x\w+) .*/{name}\.so", mappings, re.MULTILINE)
        return int(found[1], 16) if found else None

    def pid(self) -> int | None:
        inferior = gdb.selected_inferior()
        return inferior.pid if inferior.pid and inferior.connection.type != "core" else None

    def break_at(self, symbol: str) -> None:
        _quietly(lambda: gdb.Breakpoint(symbol))

    def write_symbol(self, symbol: str, data: bytes) -> bool:
        with contextlib.suppress(gdb.error):
            gdb.selected_inferior().write_memory(int(gdb.parse_and_eval(f"(long) &{symbol}")), data)
            return True
        return False

    def apply(self, setup: Setup) -> None:
        for name, value in setup["variables"].items():
            gdb.execute(f"set environment {name}={value}")
        for stop in setup["stops"]:
            if ":" in stop:
                file, _, line = stop.rpartition(":")
                gdb.Breakpoint(source=file, line=line)
        if ops := [stop for stop in setup["stops"] if ":" not in stop]:
            _quietly(lambda: ComputeFinder(ops))
        for pattern in setup["libraries"]:
            gdb.execute(f"catch load {pattern}", to_string=True)
            gdb.breakpoints()[-1].condition = f"$_tfndbg_read({SymbolReader.add(pattern)})"

    def printer(self, value: Any) -> Printer | None:
        value = _referent(value, (gdb.TYPE_CODE_REF,))
        if value.address is None or not re.match(PRINTED, name := _type_name(value.type)):
            return None
        return Printer(self.decoder.summary(name, int(value.address)))


def read_symbols_of_stack() -> None:
    read, frame = set(), gdb.newest_frame()
    while frame is not None:
        library = gdb.solib_name(frame.pc())
        if library is None or library in read:
            frame = frame.older()
        else:
            read.add(library)
            gdb.execute(f"sharedlibrary {_pattern(os.path.basename(library))}", to_string=True)
            frame = gdb.newest_frame()


def _on_stop(event: Any) -> None:
    if isinstance(event, gdb.SignalEvent):
        read_symbols_of_stack()


def start(setup: Setup) -> None:
    for setting in GDB_SETTINGS:
        gdb.execute(f"set {setting}")
    SymbolReader("_tfndbg_read")
    own = Gdb(setup)
    own.apply(setup)
    Command(own)
    _quietly(lambda: WatchStart(own))
    gdb.pretty_printers.insert(0, own.printer)
    gdb.events.stop.connect(_on_stop)
    for line in setup["commands"]:
        own.run(line)
