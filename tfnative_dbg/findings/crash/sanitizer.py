"""Reads what ASAN, TSAN, UBSAN and Eigen's checks wrote into the recording."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath

from tfnative_dbg.environment.native_code import is_library_code, qualified_name
from tfnative_dbg.findings.crash import next_step
from tfnative_dbg.findings.crash.races import Race
from tfnative_dbg.findings.crash.signals import interrupted_call
from tfnative_dbg.findings.finding import at_key, finding
from tfnative_dbg.findings.model import Evidence, Finding, SanitizerReport, StackFrame
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.in_flight import in_flight
from tfnative_dbg.recording.process import ProcessRecording

_MOST_REPORTS = 20
_START = re.compile(
    r"^==\d+==\s*(?:ERROR: )?\w+Sanitizer: (?P<asan>.*)"
    r"|^WARNING: ThreadSanitizer: (?P<tsan>.*?)(?: on vptr.*)? \(pid=.*"
    r"|^.*: Eigen check failed: (?P<eigen>.*)\n.*runtime error.*"
    r"|^.*: runtime error: (?P<ubsan>.*)",
    re.MULTILINE,
)
_FRAME = re.compile(
    r"^ +#\d+ 0x\w+ +(?:in (?P<function>.*?) )?"
    r"(?:(?P<file>[./].*?):(?P<line>\d+)(?::\d+)?|\(.*\)|\S+)$",
    re.MULTILINE,
)
_STACK = re.compile(r"(?:^ +#\d+ .*\n)+", re.MULTILINE)
_FACTS = re.compile(r"^(?:(?:READ|WRITE) of size \d+|0x\w+ is located (.*? region))", re.MULTILINE)
_FREED = re.compile(r"^freed by thread .*\n((?: +#\d+ .*\n)+)", re.MULTILINE)
# From here down, a stack is TensorFlow's executor and Python.
_CALLERS = re.compile(r"Device::Compute(?:Async)?\(|::WorkerLoop\(| in TFE?_\w+ ")


@dataclass(frozen=True)
class Frame:
    function: str
    file: str
    line: int

    def as_json(self) -> StackFrame:
        return {"function": self.function, "file": self.file, "line": self.line}


def folded(function: str) -> str:
    """Without template and function arguments, which are most of an Eigen name."""
    text = re.sub(r"\btensorflow::", "", qualified_name(function))
    return re.sub(r"'?lambda\d*'?(::operator)?", "lambda", text)


def own_frames(stack: str) -> list[Frame]:
    """The kernel's frames that have a source line, without Eigen's and other libraries'."""
    return [
        Frame(folded(found["function"] or ""), found["file"], int(found["line"]))
        for found in _FRAME.finditer(_CALLERS.split(stack)[0])
        if found["line"] and not is_library_code(found["file"])
    ]


def reports(log: str) -> Iterator[tuple[str, str]]:
    """For each report in the log: the error's name, and the full text."""
    starts = list(_START.finditer(log))
    for start, following in zip(starts[:_MOST_REPORTS], [*starts[1:], None], strict=False):
        if start["asan"]:
            error = re.split(r" on |:| 0x| \(", start["asan"].removeprefix("attempting "))[0]
        else:
            error = start["tsan"] or start["ubsan"] or f"Eigen check failed: {start['eigen']}"
        yield error, log[start.start() : following.start() if following else None]


def _place(frame: Frame) -> str:
    return f"{PurePath(frame.file).name}:{frame.line}"


def _at(frames: list[Frame]) -> str:
    return f" at {_place(frames[0])}" if frames else ""


def first_stack(text: str) -> list[Frame]:
    stack = _STACK.search(text)
    return own_frames(stack[0] if stack else "")


def details(error: str, text: str, log_name: str) -> SanitizerReport:
    facts = [found[1] or found[0] for found in _FACTS.finditer(text)]
    if (freed := _FREED.search(text)) and (freeing := own_frames(freed[1])):
        facts.append(f"freed at {_place(freeing[0])}")
    facts += Race(text).facts(lambda stack: _at(own_frames(stack)))
    frames = [frame.as_json() for frame in first_stack(text)]
    return {"error": error, "facts": facts, "frames": frames, "log": log_name, "text": text}


def _racing_call(part: ProcessRecording | None, op: str) -> Evidence:
    """For a thread that the watch does not follow, such as one that the kernel started."""
    calls = [call for call in in_flight(part) if call.node.ran_as == op] if part else []
    return at_key(part, calls[0].key) if part and len(calls) == 1 else {"op": op}


def _describe(
    folder: Folder, error: str, text: str, log_name: str, part: ProcessRecording | None
) -> Finding:
    race = Race(text)
    where: Evidence = interrupted_call(part) if part else {}
    if race.op and not where.get("op"):
        where = _racing_call(part, race.op)
    message = error + race.between + (f", in {where['op']}" if where.get("op") else "")
    message += _at(first_stack(text))
    where |= {"sanitizer": details(error, text, log_name)}
    # A saved call is no use if it takes two calls to race.
    replayable = part if race.is_within_call or not race.op else None
    step = next_step.choose(folder, replayable, where)
    return finding("sanitizer", "error", message, step, where)


def find(folder: Folder) -> list[Finding]:
    findings = []
    for log in sorted(folder.path.glob("sanitizer.*"), key=lambda file: file.stat().st_mtime_ns):
        part = next((p for p in folder.parts if f".{p.process.get('pid')}" == log.suffix), None)
        in_log = list(reports(log.read_text("utf-8", "replace")))
        for index, (error, text) in enumerate(in_log):
            # Only the report that ended the process has its kernel call recorded.
            findings.append(
                _describe(folder, error, text, log.name, part if index == len(in_log) - 1 else None)
            )
    return findings
