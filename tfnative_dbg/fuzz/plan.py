"""From an op and the kernels that the user names, to the fuzzer that is to be built."""

import dataclasses
from pathlib import Path

from tfnative_dbg.builder.unit import Fuzzing, Target
from tfnative_dbg.catalog import fuzzable
from tfnative_dbg.catalog.registrations import load_catalog
from tfnative_dbg.errors import Error
from tfnative_dbg.kernels import sanitizers
from tfnative_dbg.kernels.choice import Choice, is_prebuilt, names_files


def op_of(name: str, choice: Choice) -> str:
    """If files are given, the name may be that of a custom op which they register."""
    if "thread" in choice.flags.sanitize:
        raise Error("a fuzzer cannot use TSAN, since it has ASAN", "leave out --sanitize thread")
    if built := next(filter(is_prebuilt, choice.kernels), None):
        raise Error(
            f"{built} is no op library" if Path(built).exists() else f"{built} does not exist",
            "give --debug the op's source, or a library for tf.load_op_library",
        )
    has_files = choice.op_library or any(map(names_files, choice.kernels))
    if has_files and not name.startswith("tf."):
        return fuzzable.check_name(name)
    return load_catalog().resolve(name)


def with_guard_if_needed(op: str, choice: Choice) -> Choice:
    """A kernel that cannot be rebuilt is fuzzed as it is, under the guard."""
    asks_for_build = choice.kernels or choice.printf or sanitizers.compiled(choice.flags.sanitize)
    if not (asks_for_build or choice.op_library or choice.can_rebuild(op)):
        choice = choice.guarded()
    if is_guarded(choice) and asks_for_build:
        raise Error(
            "the guard fuzzes a kernel as it is, and the other flags ask for a rebuilt one",
            "leave out either those flags or the guard",
        )
    return choice


def is_guarded(choice: Choice) -> bool:
    return sanitizers.GUARD in choice.flags.sanitize


def fuzzer_for(op: str, choice: Choice, allow_effects: bool) -> Target:
    if is_guarded(choice):
        if choice.op_library and not allow_effects:
            fuzzable.check_library(op, choice.op_library)
        # The harness alone, which loads the kernel when it starts.
        return Target("prebuilt_fuzzer", (), fuzzing=Fuzzing())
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
