"""What only Python knew when a bad value or an error reached it. watch/context/ stores these."""

from typing import Any, Literal, TypedDict

from tfnative_dbg.recording.process import ProcessRecording


class Fit(TypedDict):
    """Where Keras was. Epochs and batches count from 1, as Keras prints them."""

    phase: Literal["train", "validation", "test", "predict"]
    epoch: int | None
    batch: int | None


class Batch(TypedDict):
    size: int
    # The first row with a NaN, and the first with an infinity.
    nan_row: int | None
    inf_row: int | None
    # For each row: its index in the user's data, and the file that this element names.
    elements: list[int | None]
    files: list[str | None]
    # The one line at which NumPy made a bad value while the user's code made this batch.
    made_at: Any
    # By graph: the positions of the ops whose outputs keep the order of the rows.
    ops_with_rows: dict[str, list[int]]
    # In the part's folder. None if the size cap had no room.
    saved_as: str | None


class Results(TypedDict):
    """What the latest calls of a function returned, of its scalar results."""

    steps: list[int]
    values: dict[str, list[float]]
    # A layer, as in a graph's description, and its learning rate.
    optimizer: tuple[Any, float | None] | None


class Context(TypedDict, total=False):
    # The ids of the flows that were new.
    flows: list[int]
    # The call that was returning, or zeros, and the graphs that it can run.
    function: int
    step: int
    graphs: list[str]
    # Lines and a layer, as in a graph's description.
    line: Any
    callers: list[Any]
    layer: Any
    fit: Fit | None
    batch: Batch | None
    results: Results | None
    # Only for the error that ended the program: when the one before it was raised, the index of
    # the file at fault among the data set's files, and the row of the batch that fails by itself.
    uncaught_since_ns: int
    file_index: int | None
    failing_row: int | None


def contexts(part: ProcessRecording) -> list[Context]:
    return part.details("context")
