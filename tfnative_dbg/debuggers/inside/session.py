"""The `tf` command. in_gdb.py and in_lldb.py implement the few debugger calls that it needs."""

import abc
import json
import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfnative_dbg.debuggers.inside.containers import Type
from tfnative_dbg.debuggers.inside.objects import Decoder, Op
from tfnative_dbg.debuggers.inside.settings import Entry, Setup
from tfnative_dbg.debuggers.inside.tensors import Tensor, Unreadable
from tfnative_dbg.environment.native_code import is_library_code

HELP = """\
tf op                  the kernel that this thread is in, with its tensors
tf health TENSOR       its NaNs, infinities, signs and range
tf slice TENSOR [0, :] some of its values
tf save TENSOR FILE    writes it as .npy
tf pystack             the Python stacks
tf break OP            before the program starts: rebuild an op, and stop in its Compute
tf break A::FUNCTION   stop in a C++ function, which needs no source
tf break-node PATTERN  stop before the nodes whose names match
tf break-nan           stop where a NaN or an infinity is born
A TENSOR is in0, out1 and so on, or an expression that gives a Tensor or an Eigen map."""
HOOKS = "_hooks.so"
AT_NODE, AT_BIRTH = "tfndbg_at_node", "tfndbg_at_birth"
FATAL_SIGNALS = ("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT")
# How far up from a crash a frame with source is looked for.
MOST_FRAMES = 200


def _ask(python: str, module: str, arguments: Sequence[str]) -> Any:
    command = [python, "-m", f"tfnative_dbg.debuggers.{module}", *arguments]
    done = subprocess.run(command, stdout=subprocess.PIPE)
    # With this status it has said why.
    if done.returncode == 2 and arguments:
        raise ValueError("no breakpoint was set")
    if done.returncode != 0:
        raise ValueError(f"{python} could not prepare that; TFNDBG_PYTHON chooses another")
    return json.loads(done.stdout)


def ask_for_setup(python: str, ops: Sequence[str] = ()) -> Setup:
    """Gets a Setup from the Python that has the wheel, which rebuilds `ops` first."""
    setup: Setup = _ask(python, "setup", ops)
    return setup


def is_rebuilt_line(library: str, file: str) -> bool:
    """Whether a frame is in the code that the user chose, and not in a library's header."""
    is_rebuilt = os.path.exists(f"{library}.dwp") and not library.endswith(HOOKS)
    return is_rebuilt and not is_library_code(file)


class Session(abc.ABC):
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.decoder = Decoder(self.read, setup["layout"])
        self.node_pattern = ""

    @abc.abstractmethod
    def read(self, address: int, size: int) -> bytes:
        """Raises Unreadable."""

    @abc.abstractmethod
    def evaluate(self, expression: str) -> tuple[Type, int]:
        """The value's type and address, after following pointers. Raises ValueError."""

    @abc.abstractmethod
    def stack_pointers(self) -> list[tuple[int, int]]:
        """Each thread's id and stack pointer, the selected thread first."""

    @abc.abstractmethod
    def stopped_in(self) -> tuple[str, int]:
        """The innermost function of the selected thread, and its first argument's register."""

    @abc.abstractmethod
    def library_start(self, name: str) -> int | None: ...

    @abc.abstractmethod
    def pid(self) -> int | None:
        """None for a core."""

    @abc.abstractmethod
    def break_at(self, symbol: str) -> None: ...

    @abc.abstractmethod
    def break_in_functions(self, entries: Sequence[Entry]) -> None:
        """Their libraries may be loaded already, or later."""

    @abc.abstractmethod
    def write_symbol(self, symbol: str, data: bytes) -> bool:
        """Returns whether the program has the hooks module."""

    @abc.abstractmethod
    def apply(self, setup: Setup) -> None:
        """Sets the program's environment, and its breakpoints."""

    def _op_on_stack(self, pointer: int) -> Op | None:
        return self.decoder.op_on_stack(pointer, self.library_start(self.decoder.device_library))

    def _current_op(self) -> Op | None:
        function, argument = self.stopped_in()
        if function in (AT_NODE, AT_BIRTH):
            return self.decoder.op(argument)
        return self._op_on_stack(self.stack_pointers()[0][1])

    def _op(self) -> str:
        if op := self._current_op():
            return self.decoder.describe_op(op)
        ops = (
            (thread, self._op_on_stack(pointer)) for thread, pointer in self.stack_pointers()[1:]
        )
        others = [f"thread {thread}: {self.decoder.describe_op(op)}" for thread, op in ops if op]
        heading = "this thread is in no kernel"
        if others:
            heading += ", but may be a shard of one of these:"
        return "\n".join([heading, *others])

    def _tensor(self, expression: str) -> Tensor:
        if not (named := re.fullmatch(r"(in|out)(\d+)", expression.strip())):
            return self.decoder.as_tensor(*self.evaluate(expression))
        if not (op := self._current_op()):
            raise ValueError("this thread is in no kernel")
        addresses = (op.inputs if named[1] == "in" else op.outputs)[int(named[2]) :]
        if not addresses or not addresses[0]:
            raise ValueError(f"{op.type} has no {named[0]}")
        return self.decoder.tensor(addresses[0])

    def _pystack(self) -> str:
        # The debugger has stopped the process, so pystack must not try to stop it.
        target = (
            ["remote", "--no-block", str(pid)]
            if (pid := self.pid())
            else ["core", self.setup["core"]]
        )
        command = [self.setup["python"], "-m", "pystack", *target, "--no-color"]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        return done.stdout.decode(errors="replace").strip()

    def send_node_pattern(self) -> bool:
        return self.write_symbol("tfndbg_break_node", self.node_pattern.encode()[:255] + b"\0")

    def _break(self, kind: str, rest: str) -> str:
        if kind == "break" and "::" in rest:
            arguments = [rest, *self.setup.get("rebuilt_paths", [])]
            self.break_in_functions(_ask(self.setup["python"], "breakpoints", arguments))
            return f"will stop in {rest}"
        if kind == "break":
            if self.pid():
                raise ValueError(
                    "a kernel can be rebuilt only before the program starts; try break-node"
                )
            self.setup["ops"] = [*self.setup.get("ops", []), *rest.split()]
            self.apply(rebuilt := ask_for_setup(self.setup["python"], self.setup["ops"]))
            self.setup["rebuilt_paths"] = rebuilt["rebuilt_paths"]
            return f"will stop in {rest}"
        if kind == "break-node":
            self.node_pattern = rest
        if (
            self.pid()
            and not self.send_node_pattern()
            and self.library_start("libtensorflow_cc")
            and self.setup.get("attached")
        ):
            raise ValueError(
                "this process is not watched; start it with `tfndbg run` or `tfndbg gdb`"
            )
        self.break_at(AT_NODE if kind == "break-node" else AT_BIRTH)
        return f"will stop before {rest}" if kind == "break-node" else "will stop at each birth"

    def run(self, line: str) -> str:
        """Raises ValueError with what to tell the user."""
        name, _, rest = line.strip().partition(" ")
        rest = rest.strip()
        try:
            if name in ("op", "pystack"):
                return self._op() if name == "op" else self._pystack()
            if name == "break-nan" or (name in ("break", "break-node") and rest):
                return self._break(name, rest)
            if name == "health" and rest:
                tensor = self._tensor(rest)
                return f"{tensor.type}: {tensor.health()}"
            if name == "slice" and (parts := re.fullmatch(r"(.+?)\s*(\[[^\[]*\])", rest)):
                return self._tensor(parts[1]).sliced(parts[2])
            if name == "save" and len(words := shlex.split(rest)) == 2:
                self._tensor(words[0]).save(Path(words[1]).expanduser())
                return f"saved in {words[1]}"
        except Unreadable as error:
            raise ValueError(f"cannot be read: {error}") from None
        except OSError as error:
            raise ValueError(str(error)) from None
        return HELP
