"""The `tf` command. in_gdb.py and in_lldb.py implement the few debugger calls that it needs."""

import abc
import contextlib
import json
import re
import shlex
import struct
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfnative_dbg.debuggers.inside.objects import Decoder, Op
from tfnative_dbg.debuggers.inside.settings import Setup
from tfnative_dbg.debuggers.inside.tensors import Tensor, Unreadable

HELP = """\
tf op                  the kernel that this thread is in, with its tensors
tf health TENSOR       its NaNs, infinities, signs and range
tf slice TENSOR [0, :] some of its values
tf save TENSOR FILE    writes it as .npy
tf pystack             the Python stacks
tf break OP            before the program starts: rebuild an op, and stop in its Compute
tf break-node PATTERN  stop before the nodes whose names match
tf break-nan           stop where a NaN or an infinity is born
A TENSOR is in0, out1 and so on, or an expression that gives a Tensor or a TensorMap."""
HOOKS = "_hooks.so"
AT_NODE, AT_BIRTH = "tfndbg_at_node", "tfndbg_at_birth"
_PAGE = 4096
_DEEPEST_STACK = 1 << 20


def ask_for_setup(python: str, ops: Sequence[str] = ()) -> Setup:
    """Gets a Setup from the Python that has the wheel, which rebuilds `ops` first."""
    done = subprocess.run(
        [python, "-m", "tfnative_dbg.debuggers.setup", *ops], stdout=subprocess.PIPE
    )
    if done.returncode != 0:
        raise ValueError(f"{python} could not prepare that; TFNDBG_PYTHON chooses another")
    setup: Setup = json.loads(done.stdout)
    return setup


class Session(abc.ABC):
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.decoder = Decoder(self.read, setup["layout"])
        self.node_pattern = ""

    @abc.abstractmethod
    def read(self, address: int, size: int) -> bytes:
        """Raises Unreadable."""

    @abc.abstractmethod
    def evaluate(self, expression: str) -> tuple[str, int]:
        """The value's type name and address, after following pointers. Raises ValueError."""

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
    def write_symbol(self, symbol: str, data: bytes) -> bool:
        """Returns whether the program has the hooks module."""

    @abc.abstractmethod
    def apply(self, setup: Setup) -> None:
        """Sets the program's environment, and its breakpoints."""

    def _stack(self, pointer: int) -> Iterator[tuple[int, int]]:
        with contextlib.suppress(Unreadable):
            address = pointer - pointer % 8
            while address < pointer + _DEEPEST_STACK:
                data = self.read(address, _PAGE - address % _PAGE)
                for (value,) in struct.iter_unpack("<Q", data):
                    yield address, value
                    address += 8

    def _op_on_stack(self, pointer: int) -> Op | None:
        """Finds the running kernel without symbols.

        Its OpKernelContext is on the stack, just above the return address into the device's
        Compute.
        """
        layout = self.decoder.layout
        base = self.library_start(
            "libtensorflow_cc" if layout["compute.in_cc"] else "libtensorflow_framework"
        )
        start, above = (base or 0) + layout["compute.start"], 0
        for address, value in self._stack(pointer) if base else ():
            if not above:
                above = address if start < value <= start + layout["compute.size"] else 0
            elif address > above + 4 * _PAGE:
                break
            elif value % 8 == 0 and _PAGE < value < 1 << 47:
                with contextlib.suppress(Unreadable):
                    op = self.decoder.op(address - layout["context.params"])
                    # Another pointer to the same Params is not followed by valid outputs.
                    if self._has_tensors(op.outputs):
                        return op
        return None

    def _has_tensors(self, addresses: list[int]) -> bool:
        return all(self.decoder.tensor(address) for address in addresses if address)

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
        if kind == "break":
            if self.pid():
                raise ValueError(
                    "a kernel can be rebuilt only before the program starts; try break-node"
                )
            self.setup["ops"] = [*self.setup.get("ops", []), *rest.split()]
            self.apply(ask_for_setup(self.setup["python"], self.setup["ops"]))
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
