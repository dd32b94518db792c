"""The JSON that the routes return. web/api.ts declares the same shapes for the page."""

from collections.abc import Sequence
from typing import Literal, TypedDict

from tfnative_dbg.findings.model import BadValue, Health, Kind, Severity, Trend
from tfnative_dbg.recording.node import PythonLine
from tfnative_dbg.report.verdict import Outcome

# A cell with no finite value is None.
Grid = list[list[float | None]]


class Jobs(TypedDict):
    jobs: dict[str, str]
    address: str | None
    # Those that stream, and have not ended.
    live: list[str]


class StopPlace(TypedDict):
    node: int | None
    op: str
    step: int | None
    iteration: int | None


class State(TypedDict):
    state: str
    moment: str
    can_step: bool
    aim: str
    is_lost: bool
    # For a stock client outside a run. It never says whether there will be another.
    is_silent: bool
    # How it ended, if not well.
    ending: str | None
    version: int
    stop: StopPlace | None
    running: list[int]
    bad: list[int]


class NodeList(TypedDict):
    files: list[str]
    # The function, name, op, status, index in `files`, line and input nodes.
    rows: list[tuple[str, str, str, str, int, int, list[int]]]
    # The rest is by index in `rows`. nodes.Entry says what it means.
    layers: dict[int, str]
    # The file and line that made the layer, if that says more than the op's own.
    made_at: dict[int, tuple[int, int]]
    runs_as: dict[int, int]
    fused: dict[int, list[str]]
    variables: dict[int, str]


class PathNode(TypedDict):
    node: int
    value: BadValue


class ShownFinding(TypedDict):
    kind: Kind
    severity: Severity
    step: int | None
    iteration: int | None
    worker: str | None
    headline: str
    text: str
    node: int | None
    python: PythonLine | None
    path: list[PathNode]
    op: str | None
    # Its call. Every `at` is a calls.CallRef as text.
    at: str | None
    # The most telling line.
    line: PythonLine | None
    facts: list[tuple[str, str]]
    trend: Trend | None
    # The part that has its node, if that is another worker's or a rerun's.
    elsewhere: str | None


class ShownVerdict(TypedDict):
    outcome: Outcome
    text: str
    damage: list[str]


class _ShownTensor(TypedDict):
    name: str
    dtype: str
    shape: Sequence[int | None] | None
    health: Health | None


class ShownTensor(_ShownTensor, total=False):
    not_inspected: str | None
    first_bad: list[int] | None
    values: str
    step: int
    # The call that made it, and that in words.
    at: str
    call: str
    # What the page passes to the `value` route to get the elements.
    value: str | None


class CallTensors(TypedDict):
    inputs: list[ShownTensor]
    outputs: list[ShownTensor]
    step: int | None


ShownKernel = TypedDict(
    "ShownKernel",
    {"ran_as": str, "device": str, "class": str, "file": str, "merged": str, "gdb": str},
)


class ChosenCall(TypedDict):
    at: str
    name: str
    # False if it is just the last one.
    is_asked: bool
    earlier: str | None
    later: str | None


class Call(CallTensors):
    # The entry whose kernel this is.
    node: int | None
    chosen: ChosenCall | None
    level: str
    kernel: ShownKernel | None
    sources: list[tuple[int, int]]


class Reduced(TypedDict, total=False):
    block: list[int]
    found: dict[str, int]
    marks: list[list[int]]
    mean: Grid
    min: Grid
    max: Grid


class Slice(Reduced, total=False):
    """A number has `text`. A curve and a map have the keys of `Reduced`."""

    slice: str
    shape: Sequence[int]
    is_magnitude: bool
    kind: Literal["empty", "number", "curve", "map"]
    text: str
    # The index of its first element in the whole tensor, and the axis and stride of each dimension.
    origin: list[int]
    axes: list[tuple[int, int]]
    # If asked for: the index of a NaN or an infinity, and the flat index of the one after it.
    bad: list[int]
    next_bad: int | None


class Series(TypedDict, total=False):
    """With no calls, it has no other key."""

    calls: int
    axis: Literal["step", "call"]
    x: list[int]
    steps: list[int]
    at: list[str]
    mean: list[float]
    min: list[float]
    max: list[float]
    nan: list[int]
    inf: list[int]


class _Span(TypedDict):
    kernel: int
    op: str
    name: str
    step: int
    start: int
    duration: int | None
    failed: bool
    at: str


class Span(_Span, total=False):
    # Only for the job that is shown.
    node: int | None


class Lane(TypedDict):
    worker: str
    thread: int
    calls: list[Span]


class Source(TypedDict):
    lines: list[str]


class TablePage(TypedDict):
    heads: list[str]
    rows: list[tuple[str, ...]]
    total: int
    page: int
