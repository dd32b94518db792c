"""gdb's side: settings, breakpoints, printers and the `tf` command."""

import contextlib
import functools
import glob
import importlib
import itertools
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import gdb

from tfnative_dbg.debuggers.inside import containers, session
from tfnative_dbg.debuggers.inside.objects import PRINTED
from tfnative_dbg.debuggers.inside.settings import GDB_SETTINGS, Entry, Setup
from tfnative_dbg.debuggers.inside.tensors import Unreadable


def _pattern(library: str) -> str:
    return re.sub(r"[^\w/]", ".", library, flags=re.ASCII) + "$"


class GdbType(containers.Type):
    def __init__(self, kind: Any) -> None:
        self.native = kind.strip_typedefs().unqualified()
        self.name, self.size = str(self.native.tag or self.native), self.native.sizeof

    def argument(self, index: int) -> "GdbType":
        return GdbType(self.native.template_argument(index))

    def parts(self) -> Iterator[tuple[str, int, "GdbType"]]:
        if self.native.code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION):
            for field in self.native.fields():
                # A static field has no position.
                if getattr(field, "bitpos", None) is not None:
                    yield field.name, field.bitpos // 8, GdbType(field.type)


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


class OnLoad(gdb.Function):  # type: ignore[misc]
    """Acts when a library loads.

    This is a catchpoint's condition that is always false, because an editor would show even a
    silent stop.
    """

    _actions: ClassVar[list[Callable[[], object]]] = []

    @classmethod
    def add(cls, pattern: str, action: Callable[[], object]) -> None:
        gdb.execute(f"catch load {pattern}", to_string=True)
        gdb.breakpoints()[-1].condition = f"$_tfndbg_loaded({len(cls._actions)})"
        cls._actions.append(action)

    def invoke(self, index: Any) -> bool:
        self._actions[int(index)]()
        return False


class StockFunction(gdb.Breakpoint):  # type: ignore[misc]
    """At an address, since its library's symbols are not read."""

    def __init__(self, address: int, function: str) -> None:
        super().__init__(f"*{address:#x}")
        self.function = function


class Elements(gdb.ValuePrinter if hasattr(gdb, "ValuePrinter") else object):  # type: ignore[misc]
    def __init__(self, name: str, listing: containers.Listing) -> None:
        self._name, self._listing = name, listing

    def to_string(self) -> str:
        return f"{self._name} of length {self._listing.size}"

    def display_hint(self) -> str:
        return "map" if self._name.endswith("map") else "array"

    def children(self) -> Iterator[tuple[str, Any]]:
        pointer = self._listing.element.native.pointer()
        for index, address in enumerate(self._listing.addresses):
            element = gdb.Value(address).cast(pointer).dereference()
            if self.display_hint() == "map":
                yield from ((f"{part}{index}", element[part]) for part in ("first", "second"))
            else:
                yield f"[{index}]", element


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

    def evaluate(self, expression: str) -> tuple[GdbType, int]:
        value = _referent(gdb.parse_and_eval(expression), (gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_REF))
        if value.address is None:
            raise ValueError(f"{expression} is not in memory")
        return GdbType(value.type), int(value.address)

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

    def break_in_functions(self, entries: Sequence[Entry]) -> None:
        def in_stock(library: str) -> None:
            if start := self.library_start(os.path.basename(library).partition(".so")[0]):
                for entry in entries:
                    if entry["library"] == library and entry["offset"] is not None:
                        StockFunction(start + entry["offset"], entry["function"])

        for entry in entries:
            if entry["offset"] is None:
                self.break_at(entry["symbol"])
        for library in {entry["library"] for entry in entries if entry["offset"] is not None}:
            action = functools.partial(_quietly, functools.partial(in_stock, library))
            OnLoad.add(f"/{_pattern(os.path.basename(library))}", action)
            if gdb.selected_inferior().pid:
                action()

    def write_symbol(self, symbol: str, data: bytes) -> bool:
        with contextlib.suppress(gdb.error):
            gdb.selected_inferior().write_memory(int(gdb.parse_and_eval(f"(long) &{symbol}")), data)
            return True
        return False

    def apply(self, setup: Setup) -> None:
        for name, value in setup["variables"].items():
            if name == "LD_PRELOAD":
                # Not for the shell that starts the program, which would crash on TSAN.
                gdb.execute(f"set exec-wrapper env {shlex.quote(f'{name}={value}')}")
            else:
                gdb.execute(f"set environment {name}={value}")
        for stop in setup["stops"]:
            if ":" in stop:
                file, _, line = stop.rpartition(":")
                gdb.Breakpoint(source=file, line=line)
        if ops := [stop for stop in setup["stops"] if ":" not in stop]:
            _quietly(lambda: ComputeFinder(ops))
        for pattern in setup["libraries"]:
            read = functools.partial(gdb.execute, f"sharedlibrary {pattern}", to_string=True)
            OnLoad.add(pattern, read)
        self.break_in_functions(setup.get("functions", []))

    def printer(self, value: Any) -> Printer | Elements | None:
        value = _referent(value, (gdb.TYPE_CODE_REF,))
        if value.type.strip_typedefs().code != gdb.TYPE_CODE_STRUCT or value.address is None:
            return None
        kind, address = GdbType(value.type), int(value.address)
        if re.match(PRINTED, kind.name):
            return Printer(self.decoder.summary(kind, address))
        if not re.match(f"{containers.LISTED}|{containers.STD_LISTED}", kind.name):
            return None
        try:
            name = re.sub(r"::lts_\d+|<.*", "", kind.name)
            return Elements(name, containers.listing(self.read, kind, address))
        except Unreadable as error:
            return Printer(f"<cannot be read: {error}>")


def _frames() -> Iterator[Any]:
    """From the innermost. Reads a library's symbols on reaching it, since unwinding needs them."""
    read, level, frame = set(), 0, gdb.newest_frame()
    while frame is not None:
        if (library := gdb.solib_name(frame.pc())) and library not in read:
            read.add(library)
            gdb.execute(f"sharedlibrary {_pattern(os.path.basename(library))}", to_string=True)
            # New symbols make gdb forget its frames.
            frame = gdb.newest_frame()
            for _ in range(level):
                frame = frame and frame.older()
        else:
            yield frame
            level, frame = level + 1, frame.older()


def read_symbols_of_stack() -> None:
    for _ in _frames():
        pass


def show_crash() -> None:
    """Selects the innermost rebuilt frame, which may be far above the one that got the signal."""
    for frame in itertools.islice(_frames(), session.MOST_FRAMES):
        source = frame.find_sal().symtab
        if source and session.is_rebuilt_line(gdb.solib_name(frame.pc()) or "", source.fullname()):
            if frame.level():
                gdb.execute(f"frame {frame.level()}")
            return


def before_unwinding() -> None:
    """At a line of rebuilt code, the nearest callers can be shown without this wait."""
    if gdb.selected_thread() is None:
        return
    has_crashed = "signal SIG" in gdb.execute("info program", to_string=True)
    if has_crashed or gdb.newest_frame().name() is None:
        selected = gdb.selected_frame().level()
        read_symbols_of_stack()
        gdb.execute(f"select-frame {selected}")


def _on_stop(event: Any) -> None:
    if not isinstance(event, gdb.SignalEvent):
        hit = getattr(event, "breakpoints", [])
        for name in {each.function for each in hit if isinstance(each, StockFunction)}:
            print(f"in {name}, which has no debug info")
    elif event.stop_signal in session.FATAL_SIGNALS:
        show_crash()
    else:
        read_symbols_of_stack()


def _on_exit(_: Any) -> None:
    # The next run may load the libraries at other addresses.
    for each in gdb.breakpoints():
        if isinstance(each, StockFunction):
            each.delete()


def _use_libstdcxx_printers() -> None:
    """The system's libstdc++ comes with them. gdb would load them only with its symbols."""
    sys.path += sorted(glob.glob("/usr/share/gcc*/python"), reverse=True)
    with contextlib.suppress(ImportError):
        importlib.import_module("libstdcxx.v6").register_libstdcxx_printers(None)


def start(setup: Setup) -> None:
    for setting in GDB_SETTINGS:
        gdb.execute(f"set {setting}")
    OnLoad("_tfndbg_loaded")
    own = Gdb(setup)
    own.apply(setup)
    Command(own)
    _quietly(lambda: WatchStart(own))
    _use_libstdcxx_printers()
    gdb.pretty_printers.insert(0, own.printer)
    gdb.events.stop.connect(_on_stop)
    gdb.events.exited.connect(_on_exit)
    for name in ("backtrace", "up", "finish"):
        gdb.execute(f"define hook-{name}\npython in_gdb.before_unwinding()\nend")
    for line in setup["commands"]:
        own.run(line)
