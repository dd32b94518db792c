"""Every CPU kernel of the wheel: its class, its file and what it can be rebuilt from."""

import difflib
import functools
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tfnative_dbg.catalog.headers import HeaderIndex, Recipe
from tfnative_dbg.catalog.python_names import python_names, squash
from tfnative_dbg.catalog.schema import (
    Constraints,
    Dump,
    DumpedRegistration,
    StoredCatalog,
    StoredRegistration,
)
from tfnative_dbg.environment import cache, settings
from tfnative_dbg.environment.wheel import Wheel, find_wheel
from tfnative_dbg.errors import Error
from tfnative_dbg.recording.ops import asked_op

# The cached catalog is regenerated when one of these changes.
_GENERATORS = ("registrations.py", "dump.py", "headers.py", "python_names.py", "registry.py")


@dataclass(frozen=True)
class Registration:
    op: str
    class_name: str
    file: str | None
    constraints: Constraints
    label: str
    kernel_def: bytes
    recipe: Recipe | None


class Catalog:
    def __init__(self, stored: StoredCatalog) -> None:
        self._registrations = stored["registrations"]
        # Keyed by op, or by "op class" if an op's kernels are in several files.
        self.source_files = stored["source_files"]
        self._python_names = stored["python_names"]
        self._makes_handle = stored["makes_handle"]
        # The offset in bytes from IsMKLEnabled() to the flag that it returns.
        self.onednn_switch = stored["onednn_switch"]

    @property
    def ops(self) -> list[str]:
        return sorted(self._registrations)

    def __contains__(self, op: str) -> bool:
        return op in self._registrations

    def registrations(self, op: str) -> list[Registration]:
        entries: list[StoredRegistration] = json.loads(self._registrations.get(op, "[]"))
        return [
            Registration(
                op,
                entry["class_name"],
                entry["file"],
                entry["constraints"],
                entry["label"],
                bytes.fromhex(entry["kernel_def"]),
                Recipe(**entry["recipe"]) if entry["recipe"] else None,
            )
            for entry in entries
        ]

    def onednn_ops(self, op: str) -> list[str]:
        """oneDNN's replacements for the op, except fusions. Kernels with other labels never run."""
        return [
            other
            for other in self._registrations
            if other.startswith("_Mkl")
            and asked_op(other) == op
            and ("Fused" in other) == ("Fused" in op)
            and self.registrations(other)[0].label in ("MklNameChangeOp", "QuantizedMklOp")
        ]

    def makes_handle(self, op: str) -> bool:
        return self._makes_handle.get(op, False)

    def lookup(self, name: str) -> list[str]:
        """The ops that a name means: `Log`, `log`, `tf.math.log` or `tf.raw_ops.Log`."""
        path = name.removeprefix("tensorflow.").removeprefix("tf.")
        last = path.rpartition(".")[2]
        if path == name or path.startswith("raw_ops."):
            if last in self:
                return [last]
            if last in self._makes_handle:
                raise Error(
                    f"{last} is an op of {find_wheel()}, but has no CPU kernel",
                    "`tfndbg run --watch record SCRIPT` lists the kernels that a script runs",
                )
        exported = [op for op in self._python_names.get(path, []) if op in self]
        # tf.strings.split has nothing to do with Split.
        bare = path.rpartition(".")[0] in ("", "raw_ops", "math", "nn")
        spelled = [op for op in self._registrations if bare and op.lower() == squash(last)]
        by_tail = {
            op
            for api, ops in self._python_names.items()
            for op in ops
            if bare and api.endswith(f".{last}") and op in self
        }
        if ops := exported or spelled or sorted(by_tail):
            return ops
        squashed = {squash(op): op for op in self._registrations}
        near = [squashed[match] for match in difflib.get_close_matches(squash(last), squashed)]
        raise Error(
            f"{find_wheel()} has no op named {name!r}"
            + (f"; did you mean {' or '.join(near)}?" if near else ""),
            f"tfndbg which {near[0]}" if near else "use a name from tf.raw_ops, such as Log",
        )

    def resolve(self, name: str) -> str:
        ops = self.lookup(name)
        if len(ops) > 1:
            raise Error(f"{name} can run several ops: {', '.join(ops)}", "name one of them")
        return ops[0]


def _source_files(registrations: dict[str, list[DumpedRegistration]]) -> dict[str, str]:
    files = {}
    for op, entries in registrations.items():
        single = len({entry["file"] for entry in entries}) == 1
        for entry in entries:
            files[op if single else f"{op} {entry['class_name']}"] = entry["file"] or ""
    return files


def _with_recipe(entry: DumpedRegistration, index: HeaderIndex) -> StoredRegistration:
    recipe = index.recipe(entry["class_name"], entry["file"]) if entry["file"] else None
    if recipe is None:
        return {**entry, "recipe": None}
    return {
        **entry,
        "recipe": {
            "namespace": recipe.namespace,
            "headers": recipe.headers,
            "contracts": recipe.contracts,
        },
    }


def _generate(wheel: Wheel, folder: Path) -> None:
    command = [sys.executable, "-m", "tfnative_dbg.catalog.dump"]
    environment = settings.helper_environment()
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(
            command, stdout=output, stderr=subprocess.PIPE, env=environment, cwd=folder
        ) as dump,
    ):
        index, names = HeaderIndex(wheel.include), python_names(wheel.root)
        stderr = dump.communicate()[1].decode(errors="replace").strip()
        if dump.returncode != 0:
            raise Error(
                f"could not list the kernels of {wheel} (status {dump.returncode}):\n{stderr}",
                f"check that `{sys.executable} -c 'import tensorflow'` works",
            )
        output.seek(0)
        dumped: Dump = json.load(output)
    stored: StoredCatalog = {
        "registrations": {
            op: json.dumps([_with_recipe(entry, index) for entry in entries])
            for op, entries in dumped["registrations"].items()
        },
        "source_files": _source_files(dumped["registrations"]),
        "python_names": names,
        "makes_handle": dumped["makes_handle"],
        "onednn_switch": dumped["onednn_switch"],
    }
    (folder / "catalog.json").write_text(json.dumps(stored))


def catalog_folder() -> Path:
    version = cache.digest_files(Path(__file__).with_name(name) for name in _GENERATORS)
    return settings.cache_dir() / "catalogs" / f"{find_wheel().identity}-{version}"


@functools.cache
def load_catalog() -> Catalog:
    generate = functools.partial(_generate, find_wheel())
    entry = cache.ensure(catalog_folder(), "listing the wheel's kernels", generate)
    return Catalog(json.loads((entry / "catalog.json").read_bytes()))
