"""lldb's side: settings, breakpoints, printers and the `tf` command."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import lldb

from tfnative_dbg.debuggers.inside import containers, session
from tfnative_dbg.debuggers.inside.objects import PRINTED
from tfnative_dbg.debuggers.inside.settings import LLDB_SETTINGS, Entry, Setup
from tfnative_dbg.debuggers.inside.tensors import Unreadable


class LldbType(containers.Type):
    def __init__(self, kind: Any) -> None:
        self.native = kind.GetCanonicalType().GetUnqualifiedType()
        self.name, self.size = self.native.GetName(), self.native.GetByteSize()

    def argument(self, index: int) -> "LldbType":
        return LldbType(self.native.GetTemplateArgumentType(index))

    def parts(self) -> Iterator[tuple[str, int, "LldbType"]]:
        for member in (*self.native.bases, *self.native.fields):
            yield member.GetName(), member.GetOffsetInBytes(), LldbType(member.GetType())


class Lldb(session.Session):
    def __init__(self, debugger: Any, setup: Setup) -> None:
        super().__init__(setup)
        self._debugger = debugger
        self.ops: list[str] = []

    @property
    def _target(self) -> Any:
        return self._debugger.GetSelectedTarget()

    @property
    def _thread(self) -> Any:
        if not (thread := self._target.GetProcess().GetSelectedThread()):
            raise ValueError("the program is not running")
        return thread

    def _module(self, name: str) -> Any:
        return next(
            (m for m in self._target.modules if (m.file.basename or "").startswith(name)), None
        )

    def read(self, address: int, size: int) -> bytes:
        process = self._target.GetProcess()
        data = (
            process.ReadMemory(address, size, lldb.SBError()) if size and address < 1 << 63 else b""
        )
        if data is None or len(data) != size:
            raise Unreadable(f"there is no memory at {address:#x}")
        return bytes(data)

    def evaluate(self, expression: str) -> tuple[LldbType, int]:
        frame = self._thread.GetSelectedFrame()
        value = frame.GetValueForVariablePath(expression)
        value = (
            value if value and value.GetError().Success() else frame.EvaluateExpression(expression)
        )
        if value.GetError().Fail():
            raise ValueError(value.GetError().GetCString())
        return _located(value)

    def stack_pointers(self) -> list[tuple[int, int]]:
        selected = self._thread.GetIndexID()
        threads = sorted(self._target.GetProcess(), key=lambda each: each.GetIndexID() != selected)
        return [(thread.GetIndexID(), thread.GetFrameAtIndex(0).GetSP()) for thread in threads]

    def stopped_in(self) -> tuple[str, int]:
        frame = self._thread.GetFrameAtIndex(0)
        return frame.GetFunctionName() or "", frame.FindRegister("rdi").GetValueAsUnsigned()

    def library_start(self, name: str) -> int | None:
        module = self._module(f"{name}.so")
        return (
            int(module.GetObjectFileHeaderAddress().GetLoadAddress(self._target))
            if module
            else None
        )

    def pid(self) -> int | None:
        process = self._target.GetProcess()
        return (
            int(process.GetProcessID())
            if process and "core" not in process.GetPluginName()
            else None
        )

    def _break_in(self, symbol: str, libraries: list[str]) -> Any:
        """Searches only these libraries: indexing the symbols of TensorFlow's is slow."""
        files = lldb.SBFileSpecList()
        for library in libraries:
            files.Append(lldb.SBFileSpec(library))
        return self._target.BreakpointCreateByName(symbol, files, lldb.SBFileSpecList())

    def break_at(self, symbol: str) -> Any:
        return self._break_in(symbol, [session.HOOKS])

    def break_in_functions(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            if entry["offset"] is None:
                self._break_in(entry["symbol"], [os.path.basename(entry["library"])])
            else:
                # A library that is added now is matched with the same file when that loads.
                module = self._module(os.path.basename(entry["library"]))
                module = module or self._target.AddModule(entry["library"], None, None)
                self._target.BreakpointCreateBySBAddress(module.ResolveFileAddress(entry["offset"]))

    def write_symbol(self, symbol: str, data: bytes) -> bool:
        if not (module := self._module(session.HOOKS)):
            return False
        address = module.FindSymbol(symbol).GetStartAddress().GetLoadAddress(self._target)
        return bool(self._target.GetProcess().WriteMemory(address, data, lldb.SBError()))

    def apply(self, setup: Setup) -> None:
        launch = self._target.GetLaunchInfo()
        launch.SetEnvironmentEntries([f"{k}={v}" for k, v in setup["variables"].items()], True)
        self._target.SetLaunchInfo(launch)
        files = lldb.SBFileSpecList()
        for library in setup["rebuilt"]:
            files.Append(lldb.SBFileSpec(library))
        for file, _, line in (stop.rpartition(":") for stop in setup["stops"]):
            if file:
                self._target.BreakpointCreateByLocation(lldb.SBFileSpec(file), int(line), 0, files)
        if ops := [stop for stop in setup["stops"] if ":" not in stop]:
            self.ops += ops
            finder = self._break_in("tfndbg_found_compute", setup["rebuilt"])
            finder.SetScriptCallbackFunction(f"{__name__}.on_compute_found")
        self.break_in_functions(setup.get("functions", []))

    def break_in_compute(self, frame: Any) -> None:
        op, entry = (frame.FindRegister(name).GetValueAsUnsigned() for name in ("rdi", "rsi"))
        if self._target.GetProcess().ReadCStringFromMemory(op, 256, lldb.SBError()) in self.ops:
            prologue = self._target.ResolveLoadAddress(entry).GetFunction().GetPrologueByteSize()
            self._target.BreakpointCreateByAddress(entry + prologue)


_sessions: list[Lldb] = []


def _located(value: Any) -> tuple[LldbType, int]:
    while (kind := value.GetType().GetCanonicalType()).IsPointerType() or kind.IsReferenceType():
        value = value.Dereference()
    return LldbType(kind), value.GetLoadAddress()


def on_compute_found(frame: Any, _location: Any, _globals: Any) -> bool:
    _sessions[-1].break_in_compute(frame)
    return False


def on_watch_started(_frame: Any, _location: Any, _globals: Any) -> bool:
    _sessions[-1].send_node_pattern()
    return False


def summary(value: Any, _globals: Any) -> str:
    return _sessions[-1].decoder.summary(*_located(value))


def _listing(value: Any) -> containers.Listing:
    return containers.listing(_sessions[-1].read, *_located(value.GetNonSyntheticValue()))


def size_summary(value: Any, _globals: Any) -> str:
    try:
        return f"size={_listing(value).size}"
    except Unreadable as error:
        return f"<cannot be read: {error}>"


class Elements:
    """A container's synthetic children."""

    def __init__(self, value: Any, _globals: Any) -> None:
        self._value = value
        self._addresses: Sequence[int] = ()

    def update(self) -> bool:
        self._addresses = ()
        with contextlib.suppress(Unreadable):
            _, self._element, self._addresses = _listing(self._value)
        return False

    def num_children(self) -> int:
        return len(self._addresses)

    def get_child_index(self, name: str) -> int:
        return int(name[1:-1]) if name[1:-1].isdecimal() else -1

    def get_child_at_index(self, index: int) -> Any:
        if not 0 <= index < len(self._addresses):
            return None
        address, kind = self._addresses[index], self._element.native
        return self._value.CreateValueFromAddress(f"[{index}]", address, kind)


class CrashFinder:
    """A stop hook. Selects the innermost rebuilt frame, which may be far above the signal's."""

    def __init__(self, _target: Any, _arguments: Any, _globals: Any) -> None:
        pass

    def handle_stop(self, context: Any, stream: Any) -> bool:
        thread = context.GetThread()
        fatal = [signal.Signals[name] for name in session.FATAL_SIGNALS]
        if thread.GetStopReason() != lldb.eStopReasonSignal:
            return True
        if thread.GetStopReasonDataAtIndex(0) not in fatal:
            return True
        for frame in map(thread.GetFrameAtIndex, range(session.MOST_FRAMES)):
            library, file = frame.GetModule().file.fullpath, frame.GetLineEntry().file.fullpath
            if library and file and session.is_rebuilt_line(library, file):
                thread.SetSelectedFrame(frame.GetFrameID())
                break
        return True


def command(_debugger: Any, line: str, result: Any, _globals: Any) -> None:
    try:
        result.AppendMessage(_sessions[-1].run(line))
    except ValueError as error:
        result.SetError(str(error))


def run_in_turn(debugger: Any, commands: list[str]) -> None:
    was_async = debugger.GetAsync()
    debugger.SetAsync(False)
    for line in commands:
        print(f"(lldb) {line}", flush=True)
        # By default a command would see the thread and frame of when this script started.
        target, result = debugger.GetSelectedTarget(), lldb.SBCommandReturnObject()
        frame = target.GetProcess().GetSelectedThread().GetSelectedFrame()
        context = lldb.SBExecutionContext(frame or target)
        debugger.GetCommandInterpreter().HandleCommand(line, context, result)
        print(result.GetOutput() or "", end="", flush=True)
        print(result.GetError() or "", end="", file=sys.stderr, flush=True)
    debugger.SetAsync(was_async)


def start(debugger: Any, setup: Setup) -> None:
    for setting in LLDB_SETTINGS:
        debugger.HandleCommand(f"settings set {setting}")
    _sessions.append(own := Lldb(debugger, setup))
    # The names of callbacks are looked up among the globals of lldb's interpreter.
    debugger.HandleCommand(f"script import {__name__}")
    debugger.HandleCommand(
        f"command script add -o -f {__name__}.command -h 'Looks into TensorFlow.' tf"
    )
    debugger.HandleCommand(f"type summary add -p -x '{PRINTED}' -F {__name__}.summary")
    listed = f"-p -x '{containers.LISTED}'"
    debugger.HandleCommand(f"type summary add -e {listed} -F {__name__}.size_summary")
    debugger.HandleCommand(f"type synthetic add {listed} -l {__name__}.Elements")
    debugger.GetCommandInterpreter().HandleCommand(
        f"target stop-hook add -P {__name__}.CrashFinder", lldb.SBCommandReturnObject()
    )
    own.apply(setup)
    own.break_at("tfndbg_watch_started").SetScriptCallbackFunction(f"{__name__}.on_watch_started")
    for line in setup["commands"]:
        own.run(line)
