"""An ELF core file: its memory, its threads, and the files that were mapped."""

import bisect
import contextlib
import mmap
import os
import struct
from pathlib import Path
from typing import NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from tfnative_dbg.debuggers.inside.tensors import Unreadable
from tfnative_dbg.errors import Error

# From x86-64's elf_prstatus: the signal, the thread's id, rbp, rip and rsp.
_STATUS = struct.Struct("<12xh18xi108xQ88xQ16xQ")


class Thread(NamedTuple):
    signal: int
    id: int
    frame_pointer: int
    instruction: int
    stack_pointer: int


class Mapping(NamedTuple):
    start: int
    end: int
    offset: int
    path: str


class CoreFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        # The one that got the signal is first.
        self.threads: list[Thread] = []
        self.mappings: list[Mapping] = []
        try:
            with path.open("rb") as file:
                self._parse(ELFFile(file))
                self._bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except OSError as error:
            raise Error(f"cannot read {path}: {error.strerror}", "correct the path") from error
        except (ELFError, struct.error) as error:
            raise Error(
                f"{path} is neither a recording nor a whole core file: {error}",
                "unpack a compressed core first, as with `coredumpctl dump -o FILE`; if it was "
                "cut short, raise `ulimit -c`",
            ) from error
        self.is_cut_short = any(at + size > len(self._bytes) for _, size, at in self._segments)

    def _parse(self, elf: ELFFile) -> None:
        if (elf["e_type"], elf["e_machine"]) != ("ET_CORE", "EM_X86_64"):
            raise ELFError("it is another kind of ELF file")
        loads = (each.header for each in elf.iter_segments("PT_LOAD"))
        self._segments = sorted((s.p_vaddr, s.p_filesz, s.p_offset) for s in loads if s.p_filesz)
        for note in (note for each in elf.iter_segments("PT_NOTE") for note in each.iter_notes()):
            if note["n_type"] == "NT_PRSTATUS":
                self.threads.append(Thread(*_STATUS.unpack_from(note["n_descdata"])))
            elif note["n_type"] == "NT_FILE":
                files = note["n_desc"]
                self.mappings = [
                    Mapping(
                        e.vm_start, e.vm_end, e.page_offset * files.page_size, os.fsdecode(name)
                    )
                    for e, name in zip(files.Elf_Nt_File_Entry, files.filename, strict=True)
                ]
        if not self.threads:
            raise ELFError("it has no threads")

    def library(self, name: str) -> Mapping | None:
        """The start of the library whose file is `name`.so, with any version after that."""
        starts = (each for each in self.mappings if each.offset == 0)
        return next((s for s in starts if os.path.basename(s.path).startswith(f"{name}.so")), None)

    def code_at(self, address: int, size: int) -> bytes:
        """From the file that was mapped there. Empty if there is none."""
        for start, end, offset, path in self.mappings:
            if start <= address < end and os.path.isfile(path):
                with contextlib.suppress(OSError), open(path, "rb") as file:
                    return os.pread(file.fileno(), size, offset + address - start)
        return b""

    def read(self, address: int, size: int) -> bytes:
        """Only what the core itself holds, which leaves out most of a library's code."""
        pieces = []
        while size > 0:
            index = bisect.bisect_right(self._segments, address, key=lambda each: each[0]) - 1
            start, length, offset = self._segments[index] if index >= 0 else (0, 0, 0)
            at, count = offset + address - start, min(size, start + length - address)
            if count <= 0 or at + count > len(self._bytes):
                raise Unreadable(f"the core has no memory at {address:#x}")
            pieces.append(self._bytes[at : at + count])
            address, size = address + count, size - count
        return b"".join(pieces)
