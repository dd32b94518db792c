"""Where Keras's fit, evaluate or predict has got to. Its frames say, so a step pays nothing."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from types import FrameType
from typing import Any

import tensorflow as tf

from tfnative_dbg.recording.contexts import Fit
from tfnative_dbg.watch.python_hooks.layers import in_keras

_PHASES: dict[str, Any] = {"fit": "train", "evaluate": "test", "predict": "predict"}
_DEFAULT_BATCH_SIZE = 32


@dataclass(frozen=True)
class Loop:
    fit: Fit
    # x, y and the sample weights, as the user gave them.
    data: tuple[Any, Any, Any]
    is_shuffled: bool
    batch_size: int
    # How many batches the iterator had given before this one.
    position: int | None
    # Where `data` starts in the user's arrays, if Keras has split it off for validation.
    offset: int | None
    replicas: int


def _length(arrays: Any) -> int:
    return len(tf.nest.flatten(arrays)[0])


def _offset(fit: dict[str, Any], evaluate: dict[str, Any]) -> int | None:
    if not (share := fit.get("validation_split")):
        return 0
    trained, held_out = _length(fit["x"]), _length(evaluate["x"])
    # Keras ignores the share if it is also given validation data.
    return trained if int((trained + held_out) * (1 - share)) == trained else None


def _position(names: dict[str, Any], batch: int) -> int | None:
    """With a given number of steps, an epoch goes on where the last one stopped."""
    if not names.get("steps_per_epoch") and not names.get("steps"):
        return batch
    if (seen := getattr(names.get("epoch_iterator"), "_steps_seen", None)) is not None:
        return int(seen) - 1
    return batch if "epoch" not in names or names["epoch"] == names["initial_epoch"] else None


def loop_locals(frames: Iterable[FrameType]) -> list[tuple[str, dict[str, Any]]]:
    """The phases and variables of the loops that are running a step, the innermost first."""
    # What a callback runs is no step of the loop that called it.
    own = itertools.takewhile(
        lambda f: ".callbacks" not in f.f_globals["__name__"], filter(in_keras, frames)
    )
    return [(_PHASES[name], dict(f.f_locals)) for f in own if (name := f.f_code.co_name) in _PHASES]


def innermost(loops: list[tuple[str, dict[str, Any]]]) -> Loop | None:
    phase: Any
    phase, names = loops[0] if loops else ("", {})
    if (batch := names.get("begin_step", names.get("step"))) is None:
        return None
    fit = next((each for name, each in loops if name == "train"), {})
    is_validation = phase == "test" and bool(fit)
    model = names["self"]
    # One call then runs several batches.
    is_single = model.steps_per_execution is None or int(model.steps_per_execution) == 1
    return Loop(
        {
            "phase": "validation" if is_validation else phase,
            "epoch": int(fit["epoch"]) + 1 if "epoch" in fit else None,
            "batch": int(batch) + 1 if is_single else None,
        },
        (names.get("x"), names.get("y"), names.get("sample_weight")),
        bool(names.get("shuffle")),
        names.get("batch_size") or _DEFAULT_BATCH_SIZE,
        _position(names, int(batch)) if is_single else None,
        _offset(fit, names) if is_validation else 0,
        model.distribute_strategy.num_replicas_in_sync,
    )
