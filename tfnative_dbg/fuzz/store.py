"""The folder that a fuzzer keeps between runs: its corpus, and a recording for each finding."""

import dataclasses
import hashlib
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from tfnative_dbg.environment import cache
from tfnative_dbg.errors import Error
from tfnative_dbg.findings import fuzz
from tfnative_dbg.findings.model import FuzzDetails
from tfnative_dbg.fuzz import describe
from tfnative_dbg.fuzz.calls import Call
from tfnative_dbg.fuzz.failures import Failure
from tfnative_dbg.fuzz.server import Stage
from tfnative_dbg.recording import metadata
from tfnative_dbg.replay.script import IN_SHAPE_FUNCTION, CustomOp, write_script


@dataclasses.dataclass(frozen=True)
class Subject:
    """The op, and how a script or a debugger gets at its kernel."""

    definition: Any
    custom: CustomOp | None
    kernel_flags: Sequence[str]


class Store:
    def __init__(self, path: Path, op: str) -> None:
        self.path, self._op = path, op
        self.corpus = path.absolute() / "corpus"
        # Entries that fail would stop each process as it reads the corpus.
        self._set_aside = path / "failing"
        is_used = (path / metadata.RECORDING).exists()
        if is_used and (other := metadata.read(path).get("fuzz", {}).get("op")) != op:
            held = f"the corpus of {other}" if other else "the recording of a run"
            raise Error(f"{path} holds {held}", "choose another folder with --out")

    @contextmanager
    def opened(self) -> Iterator[None]:
        metadata.create(self.path, {"fuzz": {"op": self._op}}, join=True)
        try:
            with filelock.FileLock(self.path / "lock", timeout=0):
                for folder in (self.corpus, self._set_aside, self.path / fuzz.FINDINGS):
                    folder.mkdir(exist_ok=True)
                for file in self._set_aside.iterdir():
                    file.replace(self.corpus / file.name)
                yield
        except filelock.Timeout:
            raise Error(f"another fuzzer is using {self.path}", "use --jobs, or --out") from None
        except OSError as error:
            raise metadata.unwritable(self.path, error) from error

    def add(self, entry: bytes) -> None:
        # libFuzzer also names each entry by its SHA-1.
        (self.corpus / hashlib.sha1(entry).hexdigest()).write_bytes(entry)

    def set_aside(self, entry: bytes) -> None:
        for file in self.corpus.rglob("*"):
            if file.is_file() and file.stat().st_size == len(entry) and file.read_bytes() == entry:
                file.replace(self._set_aside / hashlib.sha1(entry).hexdigest())

    def earlier_findings(self) -> dict[Path, bytes]:
        files = sorted(self.path.glob(f"{fuzz.FINDINGS}/*/input"))
        return {file.parent: file.read_bytes() for file in files if "." not in file.parent.name}

    def folder_for(self, failure: Failure) -> Path:
        return self.path / fuzz.FINDINGS / f"{failure.kind}-{cache.digest(failure.key)[:6]}"

    def save(self, folder: Path, failure: Failure, subject: Subject, alone: bool | None) -> None:
        call, new = Call.of(failure.entry), folder.with_suffix(".new")
        shutil.rmtree(new, ignore_errors=True)
        metadata.create(new, {"fuzz": {"op": self._op}})
        (new / "input").write_bytes(failure.entry)
        (new / fuzz.LOG).write_text(failure.text, "utf-8")
        found = describe.finding(failure, call, subject.definition)
        if failure.stage == Stage.SHAPE_FUNCTION:
            call.node.attr[IN_SHAPE_FUNCTION].b = True
        call.save(new / fuzz.CALL)
        details = fuzz.details_of(found)
        details |= {"fails_alone": alone, "kernels": subject.kernel_flags}
        try:
            write_script(new / fuzz.CALL, new / fuzz.SCRIPT, subject.custom)
        except Error as error:
            details["stock"] = f"was not run: {error.problem}"
        metadata.write(new / fuzz.FINDING, found)
        shutil.rmtree(folder, ignore_errors=True)
        new.rename(folder)

    def amend(self, folder: Path, changes: FuzzDetails) -> None:
        found = fuzz.stored(folder)
        metadata.write(folder / fuzz.FINDING, found | {"fuzz": fuzz.details_of(found) | changes})

    def close(self, figures: metadata.FuzzFigures) -> None:
        content = metadata.read(self.path) | {"fuzz": {"op": self._op, **figures}}
        metadata.write(self.path / metadata.RECORDING, content)
