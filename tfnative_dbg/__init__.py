"""Debug TensorFlow's C++ kernels inside the wheel that you already have.

Only the names in `__all__` are public. docs/python.md describes them.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

# Imported first, or importing it later would put the subpackage in the place of watch().
import tfnative_dbg.watch  # noqa: F401
from tfnative_dbg.errors import Error, NonFiniteError, SwapWarning

# The rest is imported on use, to keep NumPy and TensorFlow out of the command's start.
if TYPE_CHECKING:
    from tfnative_dbg.kernels.swap import Swap
    from tfnative_dbg.recording.table import Table
    from tfnative_dbg.report.recording import Recording
    from tfnative_dbg.server.server import Server
    from tfnative_dbg.watch.run import Run
    from tfnative_dbg.watch.scan import Health
    from tfnative_dbg.watch.session_wrapper import GrpcDebugWrapperSession

__all__ = [
    "Error",
    "GrpcDebugWrapperSession",
    "NonFiniteError",
    "SwapWarning",
    "health",
    "open",
    "serve",
    "swap",
    "watch",
]


def _listed(names: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> list[str]:
    if isinstance(names, str | os.PathLike):
        return [os.fspath(names)]
    return [os.fspath(name) for name in names]


def swap(
    *kernels: str | os.PathLike[str],
    dtypes: str | Iterable[str] = (),
    source: str | os.PathLike[str] | None = None,
    printf: str | Iterable[str] = (),
    sanitize: str | Iterable[str] = (),
    include: Iterable[str | os.PathLike[str]] = (),
    copts: str | Iterable[str] = (),
    linkopts: str | Iterable[str] = (),
    keep_optimizers: bool = False,
) -> Swap:
    """Rebuilds the ops or files with debug info, if need be, and puts their kernels in place."""
    from tfnative_dbg.kernels import sanitizers
    from tfnative_dbg.kernels.choice import Choice, is_prebuilt
    from tfnative_dbg.kernels.targets import Flags
    from tfnative_dbg.launch.child import launched_swap

    if not kernels:
        raise Error("swap() was given no kernel", 'dbg.swap("Log")')
    names = [name if isinstance(name, str) else os.path.abspath(name) for name in kernels]
    checks = sanitizers.checked(_listed(sanitize))
    if sanitizers.GUARD in checks:
        raise Error("the guard needs no rebuilt kernel", 'dbg.watch(sanitize="guard")')
    flags = Flags(checks, _listed(include), _listed(copts), _listed(linkopts))
    tree = None if source is None else os.fspath(source)
    choice = Choice(names, _listed(dtypes), tree, _listed(printf), flags)

    # The command line's build wins over the script's, unless the script asks for more.
    launched = launched_swap()
    asks_more = choice.printf or choice.dtypes or checks or any(map(is_prebuilt, names))
    if launched and not asks_more and launched._holds(*choice.files_and_ops()):
        return launched
    sanitizers.load_runtime(checks)
    libraries = choice.libraries()
    from tfnative_dbg.kernels.swap import swap_in

    return swap_in(libraries, keep_optimizers)


def watch(
    level: str | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    on_health: Callable[[Table], object] | None = None,
    ops: str | Iterable[str] = (),
    nodes: str | Iterable[str] = (),
    every: int = 1,
    max_mb: float = 256,
    stop_on_nan: bool = False,
    allow: str | Iterable[str] = (),
    keep_inputs: str | Iterable[str] = (),
    xla: bool = True,
    hash: bool = False,
    forward_logs: bool = False,
    vlog: Mapping[str, int] | None = None,
    stream: str | list[str] | None = None,
    stream_values: str | Iterable[str] = (),
    watch_fn: Callable[[Any, Any], Any] | None = None,
    thread_name_filter: str | None = None,
    rerun: bool = True,
    sanitize: str | None = None,
    compare: str | None = None,
) -> Run:
    """Starts recording every kernel call. The level is "check", or "full" if that is needed."""
    from tfnative_dbg.kernels.sanitizers import GUARD
    from tfnative_dbg.watch.options import Options, ops_that_run_for, servers, vlog_levels
    from tfnative_dbg.watch.run import Run

    if not (watch_fn is None or callable(watch_fn)):
        raise TypeError("watch_fn is not callable")
    if sanitize not in (None, GUARD):
        raise Error(f"a watch has no sanitizer but {GUARD!r}", "give the others to dbg.swap()")
    level = level or ("full" if on_health or hash or stream else "check")
    options = Options(
        level,
        ops_that_run_for(_listed(ops)),
        _listed(nodes),
        every,
        max_mb,
        stop_on_nan=stop_on_nan,
        allow=_listed(allow),
        keep_inputs=_listed(keep_inputs),
        xla=xla,
        hash=hash,
        forward_logs=forward_logs,
        vlog=vlog_levels((vlog or {}).items()),
        stream=servers(stream),
        stream_values=_listed(stream_values),
        thread_name_filter=thread_name_filter,
        selective=bool(watch_fn or thread_name_filter),
        rerun=rerun,
        guard=bool(sanitize),
        compare=compare,
    )
    return Run(None if out is None else Path(out), options, on_health, watch_fn)


def serve(
    port: int = 0,
    *,
    out: str | os.PathLike[str] | None = None,
    pause: bool = False,
    host: str = "127.0.0.1",
    tls: tuple[str | os.PathLike[str], str | os.PathLike[str]] | None = None,
    insecure: bool = False,
    max_mb: float = 4096,
) -> Server:
    """Starts a debug server. With `pause`, each job that comes stops after its first kernel."""
    from tfnative_dbg.server.server import Server

    return Server(port, None if out is None else Path(out), pause, host, tls, insecure, max_mb)


def open(path: str | os.PathLike[str]) -> Recording:
    """Opens a recording. Needs no TensorFlow."""
    from tfnative_dbg.recording import metadata
    from tfnative_dbg.report.recording import Recording

    metadata.read(Path(path))
    return Recording(Path(path).absolute())


def health(values: Any) -> Health:
    """Counts and moments of an array or a tensor."""
    from tfnative_dbg.watch.scan import scan

    return scan(values)


def __getattr__(name: str) -> Any:
    if name != "GrpcDebugWrapperSession":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tfnative_dbg.watch.session_wrapper import GrpcDebugWrapperSession

    return GrpcDebugWrapperSession
