"""From an op and the kernels that the user names, to the fuzzer that is to be built."""

import dataclasses
from pathlib import Path

from tfnative_dbg.builder.unit import Fuzzing, Target
from tfnative_dbg.catalog import fuzzable
from tfnative_dbg.catalog.registrations import load_catalog
from tfnative_dbg.errors import Error
from tfnative_dbg.kernels.choice import Choice, is_prebuilt, names_files


def op_of(name: str, choice: Choice) -> str:
    """If source files are given, the name may be that of a custom op which they register."""
    if any(map(is_prebuilt, choice.kernels)):
        raise Error("a built library cannot be fuzzed", "give --debug its source")
    if any(map(names_files, choice.kernels)) and not name.startswith("tf."):
        return fuzzable.check_name(name)
    return load_catalog().resolve(name)


def fuzzer_for(op: str, choice: Choice, allow_effects: bool) -> Target:
    if not any(map(names_files, choice.kernels)):
        choice = dataclasses.replace(choice, kernels=[op, *choice.kernels])
    if not allow_effects:
        fuzzable.check_effects(op, [])
    targets = choice.targets()
    # A fuzzer writes no jumps. Its kernel is linked with every file, and calls them directly.
    units = tuple(dataclasses.replace(u, redirect=False) for t in targets for u in t.units)
    if not allow_effects:
        fuzzable.check_effects(op, [Path(unit.source) for unit in units if unit.source])
    extra = tuple(name for name in choice.flags.sanitize if name == "eigen")
    return Target(f"{targets[0].name}_fuzzer", units, extra, fuzzing=Fuzzing())
