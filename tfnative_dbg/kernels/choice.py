"""Turns the ops and files that the user names into built libraries."""

import contextlib
import dataclasses
import functools
import glob
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tfnative_dbg.builder import library
from tfnative_dbg.builder.builds import build, head_start
from tfnative_dbg.builder.library import Library
from tfnative_dbg.builder.stamp import hooks_interface
from tfnative_dbg.builder.unit import Target
from tfnative_dbg.catalog.registrations import load_catalog
from tfnative_dbg.catalog.selection import ALL_DTYPES
from tfnative_dbg.environment import settings
from tfnative_dbg.errors import Error, NeedsSource
from tfnative_dbg.kernels import sanitizers, targets
from tfnative_dbg.kernels.targets import Flags
from tfnative_dbg.sources import clone, redirected, tree
from tfnative_dbg.sources.includes import SUFFIXES


def names_files(name: str) -> bool:
    """A function's name stands for its file."""
    return name.lower().endswith(SUFFIXES) or "*" in name or names_function(name)


def names_function(name: str) -> bool:
    return "::" in name and os.sep not in name


def is_prebuilt(name: str) -> bool:
    is_source = names_files(name) or name.endswith(".h")
    return not is_source and (name.endswith(".so") or os.sep in name)


def _local_files(pattern: str) -> list[Path]:
    pattern = os.path.expanduser(pattern)
    if os.path.isfile(pattern):
        return [Path(pattern).resolve()]
    found = (Path(name).resolve() for name in sorted(glob.glob(pattern, recursive=True)))
    return [file for file in found if file.suffix.lower() in SUFFIXES and tree.is_for_cpu(file)]


@dataclass(frozen=True)
class Choice:
    """`kernels` are ops, source files or globs, and libraries or folders that Bazel has built."""

    kernels: Sequence[str]
    dtypes: Sequence[str] = ()
    source: str | None = None
    printf: Sequence[str] = ()
    flags: Flags = field(default_factory=Flags)
    # A library for tf.load_op_library, which is used as it is. See `with_op_library`.
    op_library: Path | None = None

    def with_op_library(self) -> "Choice":
        """Takes a library that our rules did not build out of `kernels`, to run under the guard."""
        files = (name for name in self.kernels if is_prebuilt(name) and os.path.isfile(name))
        names = [name for name in files if not os.path.exists(f"{name}.json")]
        if len(names) > 1:
            raise Error(f"{names[0]} and {names[1]} are both op libraries", "name only one")
        if not names:
            return self
        kernels = [name for name in self.kernels if name not in names]
        path = Path(os.path.abspath(names[0]))
        return dataclasses.replace(self.guarded(), kernels=kernels, op_library=path)

    def guarded(self) -> "Choice":
        names = sanitizers.checked([*self.flags.sanitize, sanitizers.GUARD])
        return dataclasses.replace(self, flags=dataclasses.replace(self.flags, sanitize=names))

    @property
    def known_source(self) -> str | None:
        return self.source or os.environ.get(settings.SOURCE)

    @functools.cached_property
    def _source_tree(self) -> tree.Tree | None:
        if not (source := self.known_source):
            return None
        return clone.cloned(source) if clone.is_url(source) else tree.in_folder(Path(source))

    def _files(self, pattern: str) -> list[Path]:
        if names_function(pattern):
            return [redirected.file_of_function(self._source_tree, pattern)]
        found = _local_files(pattern)
        if not found and (source := self._source_tree):
            found = source.matching(pattern) or redirected.matching(source, pattern)
            found = [file for file in found if names_files(file.name)]
        if not (found or self._source_tree) and tree.may_hold(pattern):
            raise NeedsSource(f"no C++ file here matches {pattern}, which may be TensorFlow's")
        if not found:
            where = f" here or in {self._source_tree.root}" if self._source_tree else ""
            raise Error(
                f"no C++ file{where} matches {pattern}",
                "correct the path; a file of TensorFlow's also needs --source",
            )
        return found

    def files_and_ops(self) -> tuple[list[Path], list[str]]:
        return self._files_and_ops

    @functools.cached_property
    def _files_and_ops(self) -> tuple[list[Path], list[str]]:
        if header := next((name for name in self.kernels if name.endswith(".h")), None):
            raise Error(
                f"{header} is a header, whose code was compiled into every file that uses it",
                "give --debug a .cc file that uses it; to change it everywhere, `tfndbg bazelrc "
                "FILE.cc` prints the flags for a full build",
            )
        names = [name for name in self.kernels if not is_prebuilt(name)]
        files = (file for name in names if names_files(name) for file in self._files(name))
        ops = (load_catalog().resolve(name) for name in names if not names_files(name))
        return list(dict.fromkeys(files)), list(dict.fromkeys(ops))

    def _source_from_anywhere(self, source: str) -> str:
        if not clone.is_url(source) or os.path.isdir(source):
            return os.path.abspath(os.path.expanduser(source))
        # A URL may hold a token, and recordings are passed around. Its clone serves as well.
        return str(clone.cloned(source).root) if "@" in source else source

    def as_flags(self) -> list[str]:
        """The flags that make this choice again, from any folder and without TFNDBG_SOURCE."""
        files, ops = self.files_and_ops()
        prebuilt = map(os.path.abspath, filter(is_prebuilt, self.kernels))
        source = self.known_source if ops else self.source
        values: dict[str, Sequence[object]] = {
            "debug": [*ops, *files, *prebuilt, *filter(None, [self.op_library])],
            "source": [self._source_from_anywhere(source)] if source else [],
            "dtypes": self.dtypes,
            "printf": self.printf,
            "sanitize": self.flags.sanitize,
            "include": [*map(os.path.abspath, self.flags.include)],
            "copt": targets.absolute_flags(self.flags.copts),
            "linkopt": targets.absolute_flags(self.flags.linkopts),
        }
        return [f"--{flag}={value}" for flag, some in values.items() for value in some]

    def can_rebuild(self, op: str) -> bool:
        """Whether it is one of TensorFlow's ops, with its code in the headers or in the source."""
        registrations = load_catalog().registrations(op)
        return any(self.known_source or each.recipe for each in registrations)

    def targets(self) -> list[Target]:
        files, ops = self.files_and_ops()
        source = (self._source_tree if ops or self.source else None) or tree.around(files)

        planned: list[Target] = []
        in_tree: dict[Path, list[str]] = {}
        from_source = []
        for op in ops:
            if source and (of_op := targets.files_of(op, self.dtypes, source)):
                from_source.append(op)
                for file, dtypes in of_op.items():
                    targets.add_file(in_tree, file, dtypes)
            else:
                planned.append(targets.from_headers(op, self.dtypes))
        trees = {file: found for file in files if (found := redirected.tree_of(file, source))}
        others = {file: found for file, found in trees.items() if redirected.is_redirected(file)}
        in_kernels = [file for file in files if source and file.is_relative_to(source.kernels)]
        # Beside rebuilt kernels, a file of functors is linked with them, and so called directly.
        if not in_tree and all(file in others for file in in_kernels):
            in_kernels = []
        if source:
            in_kernels += [file for file in trees if redirected.has_stock_kernels(file)]
        for file in in_kernels:
            others.pop(file, None)
            targets.add_file(in_tree, file, [] if ALL_DTYPES in self.dtypes else [*self.dtypes])
        own = [file for file in files if file not in in_kernels and file not in others]
        if source and in_tree:
            source.warn_of_other_release()
            planned.append(targets.from_tree(source, in_tree, from_source))
        if others:
            next(iter(others.values())).warn_of_other_release()
            planned.append(targets.from_redirected(others))
        if own:
            planned.append(targets.from_own_files(own))
        for index, target in enumerate(planned):
            if target.name in (earlier.name for earlier in planned[:index]):
                planned[index] = dataclasses.replace(target, name=f"{target.name}_{index}")
        return targets.completed(planned, self.printf, self.flags)

    def prebuilt_hooks(self) -> Path | None:
        modules = (Path(name, library.HOOKS) for name in self.kernels if is_prebuilt(name))
        for module in filter(Path.exists, modules):
            path = library.open_library(module).path
            # A hooks module from another release is rebuilt. That release's kernels still load.
            if library.read_manifest(path).get("hooks_interface") == hooks_interface():
                return path
        return None

    def libraries(self, hooks: bool = False) -> list[Library]:
        prebuilt: list[Library] = []
        for path in map(Path, filter(is_prebuilt, self.kernels)):
            is_library = path.suffix == ".so"
            prebuilt += [library.open_library(path)] if is_library else library.open_folder(path)
        builds_any = not all(map(is_prebuilt, self.kernels))
        with head_start() if builds_any else contextlib.nullcontext():
            planned = self.targets()
        built = build(planned, hooks)
        library.check_probes([library.read_manifest(each.path) for each in built])
        flags = self.as_flags()
        return [dataclasses.replace(each, flags=flags) for each in prebuilt + built]
