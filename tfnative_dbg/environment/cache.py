"""The cache. Each entry is written under a lock, and renamed into place when it is complete."""

import errno
import hashlib
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tfnative_dbg.environment import settings
from tfnative_dbg.errors import Error, notice


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def digest_files(paths: Iterable[Path]) -> str:
    return digest([(path.name, hashlib.sha256(path.read_bytes()).digest()) for path in paths])


def no_space_error() -> Error:
    return Error(
        f"no space is left for the cache at {settings.cache_dir()}",
        f"free some, or set {settings.CACHE} to a folder on another disk",
    )


@contextmanager
def locked(entry: Path, activity: str) -> Iterator[None]:
    """Locks an entry against other processes. A full or unwritable cache raises Error."""
    import filelock

    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(entry.with_name(entry.name + ".lock"))
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            notice(f"waiting for another process that is {activity}")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise no_space_error() from error
        if error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EEXIST):
            raise Error(
                f"cannot use {error.filename}: {error.strerror}",
                f"set {settings.CACHE} to a folder that you can write to",
            ) from error
        raise


@contextmanager
def staged(entry: Path) -> Iterator[Path]:
    """Yields a folder that becomes `entry` if the block succeeds. The caller holds the lock."""
    staging = entry.with_name(entry.name + ".partial")
    shutil.rmtree(staging, ignore_errors=True)
    try:
        staging.mkdir(parents=True)
        yield staging
        staging.rename(entry)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def ensure(entry: Path, activity: str, fill: Callable[[Path], None]) -> Path:
    """Returns the folder `entry`, which `fill` makes if nobody has yet."""
    if not entry.exists():
        with locked(entry, activity):
            if not entry.exists():
                with staged(entry) as staging:
                    fill(staging)
    return entry
