"""Resolves a probe's FILE to a path."""

from collections.abc import Collection, Sequence
from pathlib import Path

from tfnative_dbg.environment.wheel import find_wheel
from tfnative_dbg.errors import Error
from tfnative_dbg.probes.syntax import Probe


def _only(probe: Probe, matches: Sequence[Path]) -> Path | None:
    if len(matches := sorted(set(matches))) > 1:
        raise Error(
            f"the probe's {probe.file} could be {' or '.join(map(str, matches[:4]))}",
            "give more of its path",
        )
    return matches[0] if matches else None


def among(probe: Probe, files: Collection[Path]) -> Path | None:
    if (as_given := Path(probe.file).resolve()) in files:
        return as_given
    tail = Path(probe.file).parts
    return _only(probe, [file for file in files if file.parts[-len(tail) :] == tail])


def in_wheel(probe: Probe) -> Path | None:
    """Searches the headers that most kernels include, such as TensorFlow's framework or Eigen."""
    include = find_wheel().include
    if not probe.file.endswith(".h") and "." in Path(probe.file).name:
        return None
    if (as_given := include / probe.file).is_file() and as_given.is_relative_to(include):
        return as_given.resolve()
    for folder in ("tensorflow/core", "unsupported", "Eigen", "xla/tsl", "tsl", "absl"):
        name = Path(probe.file).name
        if found := among(probe, [f for f in (include / folder).rglob("*") if f.name == name]):
            return found
    return None
