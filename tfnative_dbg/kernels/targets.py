"""Plans the libraries for ops and source files: one for each op from headers, one for the kernels
of TensorFlow's source, one for its other files, and one for the user's own."""

import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import Path

from tfnative_dbg.builder.unit import Target, Unit, plain_name
from tfnative_dbg.catalog import registry
from tfnative_dbg.catalog.registrations import load_catalog
from tfnative_dbg.catalog.selection import ALL_DTYPES, dtypes_of, rebuildable, with_dtypes
from tfnative_dbg.environment import cache
from tfnative_dbg.environment.wheel import find_wheel
from tfnative_dbg.errors import Error, notice
from tfnative_dbg.kernels import sanitizers
from tfnative_dbg.probes import files as probe_files
from tfnative_dbg.probes.syntax import parse
from tfnative_dbg.sources.dtypes import is_for_skipped_dtype
from tfnative_dbg.sources.tree import Tree


@dataclasses.dataclass(frozen=True)
class Flags:
    sanitize: tuple[str, ...] = ()
    include: Sequence[str] = ()
    copts: Sequence[str] = ()
    linkopts: Sequence[str] = ()


def from_headers(op: str, dtypes: Sequence[str]) -> Target:
    rebuildable(op, dtypes)
    return Target(op, (Unit(op, dtypes=tuple(sorted(dtypes))),))


def files_of(op: str, dtypes: Sequence[str], tree: Tree) -> dict[Path, list[str]]:
    """The op's source files, each with its dtypes. Empty if it must be built from headers."""
    catalog = load_catalog()
    stand_ins = catalog.onednn_ops(op)
    files: dict[Path, list[str]] = {}
    for running in (op, *(stand_ins if stand_ins and registry.onednn_query()() else ())):
        everything = catalog.registrations(running)
        if running != op and dtypes and not {ALL_DTYPES, *dtypes_of(everything)} & set(dtypes):
            continue
        chosen = with_dtypes(everything, dtypes)
        for name in sorted({entry.file or "its file" for entry in chosen}):
            if file := tree.file_of(running, name):
                files[file] = [] if len(chosen) == len(everything) else dtypes_of(chosen)
            elif running == op and any(entry.recipe for entry in chosen):
                notice(f"{tree.root} has no {name}, so {op} is built from the wheel's headers")
                return {}
            elif running == op:
                raise Error(
                    f"{tree.root} has no {name}, which holds {op}",
                    f"give --source the source of TensorFlow {find_wheel().version}",
                )
    return files


def from_tree(tree: Tree, files: dict[Path, list[str]], ops: Sequence[str]) -> Target:
    with_neighbours = dict(files)
    for file, dtypes in files.items():
        for other in tree.neighbours(file):
            if not is_for_skipped_dtype(other.name, dtypes):
                add_file(with_neighbours, other, dtypes)
    units = tuple(
        Unit(source=str(file), tree=str(tree.root), dtypes=tuple(dtypes), redirect=False)
        for file, dtypes in with_neighbours.items()
    )
    return Target(plain_name(next(iter(files)).stem), units, asked=tuple(ops))


def from_redirected(files: dict[Path, Tree]) -> Target:
    units = (Unit(source=str(f), tree=str(tree.root), redirect=True) for f, tree in files.items())
    return Target(plain_name(next(iter(files)).stem), tuple(units))


def add_file(files: dict[Path, list[str]], file: Path, dtypes: list[str]) -> None:
    """Adds the file, or merges its dtypes. An empty list means all dtypes."""
    known = files.get(file, dtypes)
    files[file] = sorted({*known, *dtypes}) if known and dtypes else []


def absolute_flags(flags: Sequence[str]) -> tuple[str, ...]:
    """Makes the paths in flags absolute, since the compiler runs in another folder."""

    def absolute(flag: str) -> str:
        prefix, path = re.findall(r"^(-[IL]|-isystem|-iquote|)(.*)$", flag, re.DOTALL)[0]
        return prefix + os.path.abspath(path) if path and os.path.exists(path) else flag

    return tuple(map(absolute, flags))


def from_own_files(files: Sequence[Path]) -> Target:
    units = tuple(Unit(source=str(file), redirect=False) for file in files)
    return Target(plain_name(files[0].stem), units)


def _probes_of_units(
    units: dict[Unit, dict[Path, bytes]], spellings: Sequence[str]
) -> dict[Unit, list[str]]:
    """Gives each unit only the probes in its own files, so that other units are not rebuilt."""
    probes: dict[Unit, list[str]] = {unit: [] for unit in units}
    known = {file for files in units.values() for file in files}
    for probe in map(parse, spellings):
        file = probe_files.among(probe, known) or probe_files.in_wheel(probe)
        if file is None:
            sources = ", ".join(Path(unit.source).name or f"{unit.op}'s headers" for unit in units)
            raise Error(
                f"the probe's {probe.file} is not among the files to build: {sources or 'none'}",
                "add its op or file with --debug; a .cc of TensorFlow's also needs --source",
            )
        for unit, files in units.items():
            if file in files or file not in known:
                probes[unit].append(f"{file}{probe.spelling.removeprefix(probe.file)}")
    return probes


def completed(targets: Sequence[Target], printf: Sequence[str], flags: Flags) -> list[Target]:
    """Gives each unit its flags, its probes and the digest of its files."""
    flagged = {
        unit: dataclasses.replace(
            unit,
            includes=tuple(map(os.path.abspath, flags.include)),
            copts=absolute_flags(flags.copts),
            linkopts=absolute_flags(flags.linkopts),
        )
        for target in targets
        for unit in target.units
    }
    # An op's headers need no digest: the cache key already identifies the wheel.
    files = {unit: flagged[unit].files() if unit.source or printf else {} for unit in flagged}
    probes = _probes_of_units(files, printf)
    linked = cache.digest_files(Path(word) for word in flags.linkopts if os.path.isfile(word))

    def complete(unit: Unit) -> Unit:
        contents = cache.digest(sorted(files[unit].items()), linked) if unit.source else ""
        return dataclasses.replace(flagged[unit], printf=tuple(probes[unit]), contents=contents)

    sanitize = sanitizers.compiled(flags.sanitize)
    return [
        dataclasses.replace(t, units=tuple(map(complete, t.units)), sanitize=sanitize)
        for t in targets
    ]
