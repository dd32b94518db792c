"""Reads a fuzzer's log: what failed, and which failures are the same one."""

import dataclasses
import functools
import itertools
import json
import re
import signal
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any

from tfnative_dbg.environment import compiler
from tfnative_dbg.findings.crash import sanitizer
from tfnative_dbg.findings.crash.guard import Violation
from tfnative_dbg.findings.crash.native_stack import symbolized
from tfnative_dbg.findings.crash.sanitizer import Frame
from tfnative_dbg.findings.model import FailureKind, StackFrame
from tfnative_dbg.fuzz.server import Ending, Stage

_INPUT = re.compile(r"^tfndbg input: (\w*) (\d)\n", re.MULTILINE)
_GUARD = re.compile(r"^tfndbg guard: (.*)$", re.MULTILINE)
_RUNTIME = re.compile(r"lib(c|m|pthread|stdc\+\+|gcc_s)[.-]")
_RAW_FRAME = re.compile(r"^( +#\d+ 0x\w+) +\((.*?)\+(0x\w+)\).*$", re.MULTILINE)
_FATAL = re.compile(r"^(?:F\d{4} .*? |.*: F )(\S+:\d+)\] (.*)", re.MULTILINE)
_THROWN = re.compile(r"terminate called after throwing an instance of '(.*)'")
_SIGNALS = {"SEGV": signal.SIGSEGV, "stack-overflow": signal.SIGSEGV, "BUS": signal.SIGBUS}
_SIGNALS |= {"FPE": signal.SIGFPE, "ILL": signal.SIGILL, "ABRT": signal.SIGABRT}
_OUT_OF_MEMORY = re.compile(r"out.of.memory|allocation.size|calloc.(parameters )?overflow")
_LONGEST_REASON = 200
_LONGEST_TEXT = 20_000


@dataclass(frozen=True)
class Failure:
    kind: FailureKind
    error: str
    # Equal for duplicates.
    key: tuple[object, ...]
    # Among duplicates, a higher rank has the more informative report.
    rank: int
    frames: tuple[Frame, ...]
    text: str
    entry: bytes
    stage: Stage
    signal: int | None
    # The frames in libraries, if none has a line.
    stack: tuple[StackFrame, ...]
    violation: Violation | None = None


class Reader:
    def __init__(self, program: Path) -> None:
        self._program = program
        self._places: dict[str, list[dict[str, Any]]] = {}
        self._names: dict[tuple[str, int], StackFrame] = {}

    def _library_stack(self, text: str) -> tuple[StackFrame, ...]:
        """The frames of the first stack, up to the harness's call of the op."""
        raw = _RAW_FRAME.findall(text.partition("\n\n")[0])
        places = [(f, int(at, 16)) for _, f, at in raw if not _RUNTIME.match(Path(f).name)]
        places = [*itertools.dropwhile(lambda place: place[0] == str(self._program), places)]
        places = [*itertools.takewhile(lambda place: place[0] != str(self._program), places)]
        for library, group in itertools.groupby(sorted({*places} - {*self._names}), itemgetter(0)):
            offsets = [offset for _, offset in group]
            for offset, frame in zip(offsets, symbolized(library, offsets), strict=True):
                self._names[library, offset] = frame | {"library": library, "offset": offset}
        return tuple(self._names[place] for place in places)

    def _symbolized(self, text: str) -> str:
        """Adds source lines to the fuzzer's own frames. The wheel has no debug info."""
        ours = {at for _, file, at in _RAW_FRAME.findall(text) if file == str(self._program)}
        if unknown := sorted(ours - self._places.keys()):
            command = [compiler.llvm_tool("llvm-symbolizer"), "--output-style=JSON"]
            command += [f"--obj={self._program}", *unknown]
            answers = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
            self._places |= {at: each["Symbol"] for at, each in zip(unknown, answers, strict=True)}

        def lines(frame: re.Match[str]) -> str:
            named = [
                f"{frame[1]} in {each['FunctionName']} "
                + (f"{each['FileName']}:{each['Line']}" if each["Line"] else "(fuzzer)")
                for each in (self._places[frame[3]] if frame[2] == str(self._program) else ())
            ]
            return "\n".join(named) or f"{frame[1]} ({Path(frame[2]).name}+{frame[3]})"

        return _RAW_FRAME.sub(lines, text)

    def _failure(
        self, kind: FailureKind, error: str, rank: int, raw: str, entry: bytes, stage: Stage
    ) -> Failure:
        text = self._symbolized(raw[:_LONGEST_TEXT])
        frames = sanitizer.first_stack(text)
        stack = () if frames else self._library_stack(raw)
        line = (frames[0].file, frames[0].line) if frames else re.sub(r"\d", "", error)
        number = _SIGNALS.get(error) if kind == "signal" else None
        if kind == "timeout":
            # A loop can be stopped at any of its lines.
            key: tuple[object, ...] = (kind, frames[-1].function if frames else "")
        elif kind == "check":
            key, number = (kind, line, error.rpartition(" (")[2]), signal.SIGABRT
        else:
            # A function's name is the same for every dtype, where its address is not.
            place = [sanitizer.folded(f["function"] or "") or f["offset"] for f in stack[:1]]
            key = ("fault", line, *place)
        if kind == "signal" and (thrown := _THROWN.search(text)):
            error = f"uncaught {thrown[1]}"
        elif kind == "signal" and number and error != "stack-overflow":
            error = signal.Signals(number).name
        code = number and int(number)
        return Failure(kind, error, key, rank, tuple(frames), text, entry, stage, code, stack)

    def _death(self, ending: Ending, entry: bytes) -> Failure | None:
        last = _INPUT.split(ending.log)[-1]
        error, text = [("", ""), *(e for e in sanitizer.reports(last) if e[1][:2] == "==")][-1]
        failure = functools.partial(self._failure, entry=entry, stage=ending.stage)
        if ending.timed_out:
            return failure("timeout", "timeout", 0, text)
        if ending.oversized or ending.status == -signal.SIGKILL or _OUT_OF_MEMORY.search(error):
            return None
        if "libFuzzer: out-of-memory" in last:
            return None
        if said := _GUARD.search(last):
            violation = Violation.parse(said[1])
            found = failure("sanitizer", violation.error, 2, f"{said[0]}\n{text}")
            key = ("guard", violation.error, violation.access, violation.role, violation.slot)
            return dataclasses.replace(found, key=key, violation=violation)
        if error == "ABRT" and (fatal := _FATAL.search(last)):
            reason = f"{fatal[2].strip()[:_LONGEST_REASON]} ({Path(fatal[1]).name})"
            return failure("check", reason, 0, f"{fatal[0]}\n{text}")
        if error in _SIGNALS:
            thrown = _THROWN.search(last)
            return failure("signal", error, 0, f"{thrown[0]}\n{text}" if thrown else text)
        if error:
            return failure("sanitizer", error, 2, text)
        return failure("signal", f"exit with status {ending.status}", 0, last[-4000:])

    def failures(self, ending: Ending) -> Iterator[Failure]:
        """UBSAN's reports, after which the process went on, and then what ended it."""
        pieces = _INPUT.split(ending.log)[1:]
        for entry, stage, text in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
            call = bytes.fromhex(entry), Stage(int(stage))
            for error, report in sanitizer.reports(text):
                if not report.startswith("=="):
                    report = "".join(report.partition("\nSUMMARY: ")[:1]) + "\n"
                    yield self._failure("sanitizer", error, 1, report, *call)
        if ending.entry is not None and (death := self._death(ending, ending.entry)):
            yield death
