"""The types of a finding and of its parts. They are public JSON, which docs/commands.md describes.

To give findings a new key, add it to `Evidence`. It is then null or empty wherever it is not set.
"""

from collections.abc import Sequence
from typing import Literal, TypedDict

from tfnative_dbg.recording.contexts import Fit
from tfnative_dbg.recording.graphs import Layer
from tfnative_dbg.recording.node import PythonLine

Kind = Literal["nonfinite", "crash", "sanitizer", "hang", "error", "placement", "diff", "model"]
Severity = Literal["error", "note"]
BadValue = Literal["nan", "inf"]
FailureKind = Literal["sanitizer", "signal", "check", "timeout"]


class Health(TypedDict):
    count: int
    nan: int
    neg_inf: int
    negative: int
    zero: int
    positive: int
    pos_inf: int
    min: float | None
    max: float | None
    mean: float | None
    variance: float | None


class _Tensor(TypedDict):
    name: str
    dtype: str
    shape: Sequence[int | None]
    health: Health | None


class Tensor(_Tensor, total=False):
    # Why it has no health. A tensor that Grappler folded lacks the key.
    not_inspected: str | None
    # The index of its first NaN or infinity.
    first_bad: list[int] | None
    # The first elements of an input that the fuzzer made.
    values: str


Kernel = TypedDict("Kernel", {"class": str | None, "file": str | None})


class PathHop(TypedDict):
    """An op that a bad value passed through."""

    op: str
    node: str
    python: PythonLine | None
    layer: Layer | None
    step: int | None
    value: BadValue


class Example(TypedDict):
    """Rows and elements count from 0, so that they can be used as indexes."""

    row: int | None
    element: int | None
    file: str | None


Optimizer = TypedDict(
    "Optimizer",
    {"name": str, "class": str, "python": PythonLine | None, "learning_rate": float | None},
)


class Trend(TypedDict):
    """A result of the step, in each call from the one at which it began to grow."""

    name: str
    since: int
    values: list[float]
    optimizer: Optimizer | None


class Memory(TypedDict):
    """Of the host. `traces` is set only if the function that has them is blamed."""

    peak_bytes: int | None
    bytes_per_step: int | None
    traces: int | None


class _StackFrame(TypedDict):
    function: str | None
    file: str | None
    line: int | None


class StackFrame(_StackFrame, total=False):
    # In the stack of a crash.
    library: str | None
    offset: int | None
    # In the stack of a live thread, which mixes Python and C++.
    python: bool


class ThreadGroup(TypedDict):
    """The threads that have the same stack."""

    threads: list[int]
    idle: bool
    frames: list[StackFrame]


# A kernel or a step that had not finished. A step has no `op` and no `node`.
PendingCall = TypedDict(
    "PendingCall",
    {
        "op": str | None,
        "node": str | None,
        "python": PythonLine | None,
        "function": str | None,
        "step": int | None,
        "async": bool,
        "thread": int,
        "seconds": float | None,
    },
)


class FinishedCall(TypedDict):
    op: str
    node: str
    python: PythonLine | None
    function: str | None
    step: int
    time_ns: int
    duration_ns: int
    status: str


class LogMessage(TypedDict):
    severity: str | None
    file: str
    line: int
    node: str | None
    time_ns: int
    message: str


class Peer(TypedDict):
    task: str | None
    address: str
    answered: bool


class MissingWorker(TypedDict):
    task: str
    state: str


class _Collective(TypedDict):
    group_size: int
    group_key: int
    instance_key: int


class Collective(_Collective, total=False):
    # Known once the other workers' recordings have been read.
    waiting: list[str]
    missing: list[MissingWorker]


class MissingInput(TypedDict):
    name: str
    reason: str


class SavedCall(TypedDict):
    folder: str
    missing: list[MissingInput]


class Rerun(TypedDict):
    """What happened when the step was run again, op by op."""

    reproduced: bool
    only_compiled: bool


class Difference(TypedDict):
    """How far apart the finding's two `outputs` are, where they are furthest."""

    # "values", or the figure of their health that was compared, such as "mean".
    of: str
    values: list[float | int | str]
    absolute: float | None
    relative: float | None
    # Known only if the values themselves were compared. `count` is how many differ too much.
    index: list[int] | None
    count: int | None


class _SanitizerReport(TypedDict):
    error: str
    facts: list[str]
    frames: list[StackFrame]
    # The file in the recording that has the raw report. The guard writes none.
    log: str | None
    text: str


class SanitizerReport(_SanitizerReport, total=False):
    # From the guard: which tensor, and how many bytes outside it.
    tensor: str | None
    distance: int | None


class FuzzDetails(TypedDict, total=False):
    failure: FailureKind
    stock: str | None
    fails_on_stock: bool | None
    mended: bool
    fails_alone: bool | None
    # Only on disk: the flags that rebuild the kernel.
    kernels: Sequence[str]
    # Only in a report.
    folder: str
    script: str | None


class Evidence(TypedDict, total=False):
    """Where a finding is, and what else is known of it. Pass it to `finding()`."""

    op: str | None
    ran_as: str | None
    node: str | None
    device: str | None
    function: str | None
    step: int | None
    worker: str | None
    kernel: Kernel | None
    python: PythonLine | None
    layer: Layer | None
    fit: Fit | None
    example: Example | None
    # The saved batch, as a path in the recording.
    batch: str | None
    trend: Trend | None
    # TensorFlow's own message.
    error: str | None
    memory: Memory | None
    sanitizer: SanitizerReport | None
    difference: Difference | None
    # The stand-alone script that shows a difference, as a path in the recording.
    script: str | None
    iteration: int | None
    gradient_of: str | None
    requested: str | None
    cause: str | None
    count: int | None
    kernels_to_nan: int | None
    attributes: dict[str, str] | None
    saved: SavedCall | None
    rerun: Rerun | None
    signal: int | None
    collective: Collective | None
    stacks_not_read: str | None
    fuzz: FuzzDetails | None
    callers: list[PythonLine]
    variables: list[str]
    inputs: list[Tensor]
    outputs: list[Tensor]
    path: list[PathHop]
    stack: list[StackFrame]
    pending: list[PendingCall]
    threads: list[ThreadGroup]
    timeline: list[FinishedCall]
    logs: list[LogMessage]
    peers: list[Peer]


class _Diagnosis(TypedDict):
    kind: Kind
    severity: Severity
    message: str
    next: str


class Finding(_Diagnosis, Evidence):
    """Make one with `finding()`, which sets every key."""
