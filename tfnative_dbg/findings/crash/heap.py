"""Recognises a crash that only shows that the heap had been damaged before."""

import itertools
import re
from collections.abc import Sequence
from pathlib import PurePath

from tfnative_dbg.findings.model import StackFrame

DAMAGED = "the heap was damaged by earlier code"
_LIBC = re.compile(r"lib(c|pthread)[.-]")
_ALLOCATOR = re.compile(
    r"(_*(GI_+)?(libc|int)_)?(malloc(_\w+)?|calloc|realloc|c?free|(posix_)?memalign|aligned_alloc)"
)
# The texts that malloc/malloc.c gives malloc_printerr, and its failed assertions.
_HEAP_CHECK = re.compile(
    r"^(malloc|free|realloc|munmap_chunk|mremap_chunk|_?int_m\w+|tcache_\w+|malloc_\w+)\(\): "
    r"|^(double free|corrupted|invalid fastbin|break adjusted)|\bmalloc\.c:|malloc assertion"
)


def was_damaged(stack: Sequence[StackFrame], abort_message: str) -> bool:
    in_libc = itertools.takewhile(
        lambda frame: _LIBC.match(PurePath(frame.get("library") or "").name), stack
    )
    in_allocator = any(_ALLOCATOR.fullmatch(frame["function"] or "") for frame in in_libc)
    return in_allocator or bool(_HEAP_CHECK.search(abort_message))
