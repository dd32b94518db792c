"""This process's part of a recording."""

import dataclasses
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from typing import TYPE_CHECKING

import tensorflow as tf

from tfnative_dbg.catalog.registrations import load_catalog
from tfnative_dbg.environment import processes, user_code
from tfnative_dbg.environment.wheel import find_wheel
from tfnative_dbg.errors import Error, NonFiniteError, notice
from tfnative_dbg.kernels import races, sanitizers, swap
from tfnative_dbg.kernels.loaded import LoadedLibrary
from tfnative_dbg.recording import checksums, metadata
from tfnative_dbg.recording.files import JOURNAL, RING
from tfnative_dbg.recording.saved_steps import LIMIT_IN_CAPS
from tfnative_dbg.stream import sender_process
from tfnative_dbg.watch import flag_raisers, hooks
from tfnative_dbg.watch.hook_options import HookOptions
from tfnative_dbg.watch.options import LEVELS, OFF, Options
from tfnative_dbg.watch.python_hooks import exits
from tfnative_dbg.watch.python_hooks.patches import Patches

if TYPE_CHECKING:
    from tfnative_dbg.watch.observer import Observer
    from tfnative_dbg.watch.watch_filter import WatchFilter, WatchFn

_LONGEST_MESSAGE = 20_000
_recorders: list["ProcessRecorder"] = []


def _connect_to_hooks(libraries: list[LoadedLibrary]) -> None:
    from tfnative_dbg.watch import _hooks

    sanitizers.call_at_death(_hooks.death_callback)
    for library in libraries:
        library.send_probes_to(_hooks.probe_sink)
        if library.library.redirected:
            _hooks.distrust_flags()


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except OSError:
        return None


class ProcessRecorder:
    """Unless the level is off, the hooks module must be loaded and have passed its self-test."""

    def __init__(
        self,
        recording: Path,
        options: Options,
        launcher: int | None = None,
        watch_fn: "WatchFn | None" = None,
        only_asked: bool = False,
    ) -> None:
        self.watch_filter: WatchFilter | None = None
        self.has_part = False
        self.sender: subprocess.Popen[bytes] | None = None
        self._recording, self._options, self._launcher = recording, options, launcher
        self._forked_after_start = False
        # An interactive session keeps its last error.
        self._earlier_error = id(getattr(sys, "last_value", None))
        self._uncaught: BaseException | None = None
        with Patches() as patches:
            if options.level != OFF:
                self._install_python_hooks(patches)
            self._start()
            exits.hold(patches, lambda: self.folder if self.has_part else None)
            self._patches = patches.pop_all()
        _recorders.append(self)
        if not self.has_part:
            return
        try:
            if options.selective:
                self._install_filter(watch_fn, only_asked)
            if options.stream:
                self.sender = sender_process.start_sender(self.folder, options.stream)
        except BaseException:
            self.stop()
            shutil.rmtree(self.folder / sender_process.FOLDER, ignore_errors=True)
            raise

    def _install_filter(self, watch_fn: "WatchFn | None", only_asked: bool) -> None:
        from tfnative_dbg.watch import watch_filter

        assert self.handle is not None
        watch_fn = (
            watch_filter.named(self._options.watch_fn) if self._options.watch_fn else watch_fn
        )
        self.watch_filter = watch_filter.WatchFilter(
            self.handle, watch_fn, self._options.thread_name_filter, only_asked
        )
        self.watch_filter.install(self._patches)

    def _install_python_hooks(self, patches: Patches) -> None:
        from tfnative_dbg.watch import logs
        from tfnative_dbg.watch.python_hooks import compared_calls, install, xla

        try:
            install.connect()
        except RuntimeError as error:
            raise hooks.refusal(str(error)) from None
        install.hold(patches)
        logs.set_vlog_levels(patches, self._options.vlog)
        if not self._options.xla:
            xla.switch_off(patches)
        if self._options.compare:
            compared_calls.install(
                patches, self._options, lambda: self.folder if self.has_part else None
            )

    def _start(self, just_forked: bool = False) -> None:
        # How often each rebuilt op had run before this recording started.
        self._calls_before: dict[tuple[LoadedLibrary, str], int] = {}
        self._switched_off: list[str] = []
        self.handle: int | None = None
        self.observer: Observer | None = None
        self._in_multiprocessing = exits.is_in_multiprocessing(just_forked)
        self.has_part = self._loss_was_told = False
        if self._launcher and not (self._recording / metadata.RECORDING).exists():
            # The folder was deleted. The script runs on, and the launcher tells the user.
            return
        try:
            self.folder = Path(tempfile.mkdtemp("", f"process-{os.getpid()}-", self._recording))
            self.folder.chmod(self._recording.stat().st_mode)
            self._inodes: dict[str, int | None] = {}
            if self._options.level != OFF:
                from tfnative_dbg.watch import observer

                self.handle = self._start_hook()
                self._inodes = {name: _inode(self.folder / name) for name in (JOURNAL, RING)}
                self.observer = observer.Observer(self.folder, self.handle, self._options)
            # Last, so that a process that is ended before this leaves nothing that looks damaged.
            self._describe()
        except OSError as error:
            self._stop_hook()
            self.observer = None
            raise metadata.unwritable(self._recording, error) from error
        self.has_part = True

    def tell_of_loss(self, why: str) -> None:
        """Once, and not at all if the launcher is going to."""
        is_for_launcher = self._launcher and not (self._recording / metadata.RECORDING).exists()
        if not (self._loss_was_told or is_for_launcher):
            notice(f"the recording in {self._recording} is lost ({why}); the program runs on")
        self._loss_was_told = True

    def _check_files(self) -> list[str]:
        """Returns those that were replaced or deleted. The hook notices one that is truncated."""
        if self.has_part and not os.path.isdir(self.folder):
            self.has_part = False
            self.tell_of_loss("its folder was deleted")
        if not self.has_part:
            return []
        gone = [name for name, inode in self._inodes.items() if _inode(self.folder / name) != inode]
        if gone:
            self.tell_of_loss(f"{gone[0]} was replaced or deleted")
        return gone

    def _start_hook(self) -> int:
        from tfnative_dbg.watch import _hooks

        options = self._options
        folder = shlex.quote(str(self._recording))
        crash_notice = f"tfndbg: a crash was recorded\nnext: tfndbg report {folder}\n"
        if self._launcher:
            _hooks.serve_launcher(self._launcher)
        stream_folder = self.folder / sender_process.FOLDER
        if options.stream:
            stream_folder.mkdir()
        hook_options = HookOptions(
            folder=os.fsencode(self.folder),
            level=LEVELS.index(options.level),
            max_bytes=int(options.max_mb * 1e6),
            largest_step=int(options.max_mb * 1e6 * LIMIT_IN_CAPS) if options.rerun else 0,
            ops=options.ops,
            nodes=options.nodes,
            every=options.every,
            files=load_catalog().source_files,
            hash=options.hash,
            logs_are_news=options.forward_logs,
            stop_on_nan=options.stop_on_nan,
            keep_inputs=options.keep_inputs,
            guard=options.guard,
            allow=options.allow,
            flag_raisers=flag_raisers.known(),
            crash_notice=b"" if self._launcher else os.fsencode(crash_notice),
            stream_folder=os.fsencode(stream_folder) if options.stream else b"",
            stream_values=options.stream_values,
            selective=options.selective,
        )
        try:
            return _hooks.start_watch(hook_options)
        except ValueError as error:
            raise Error(str(error), "end one of them first") from None
        except RuntimeError as error:
            raise hooks.refusal(str(error)) from None

    def _describe(self, final: bool = False) -> None:
        if self._options.level != OFF:
            _connect_to_hooks(swap.active_libraries())
        for library in swap.active_libraries():
            for op in library.counted:
                self._calls_before.setdefault((library, op), library.calls(op))
        self._switched_off = list(dict.fromkeys(self._switched_off + swap.switched_off()))
        process: metadata.ProcessInfo = {
            "pid": os.getpid(),
            "host": platform.node(),
            "script": sys.argv,
            "started": processes.started(os.getpid()),
            "launcher": self._launcher,
            "forked_after_start": self._forked_after_start,
            "multiprocessing": self._in_multiprocessing,
            "closed": final,
            "wheel": str(find_wheel()),
            "git_version": tf.version.GIT_VERSION,
            "switched_off": self._switched_off,
            "probes": sorted(
                {place for library, _ in self._calls_before for place in library.library.probes}
            ),
            "sanitized": sorted(
                {name for library, _ in self._calls_before for name in library.library.sanitize}
            ),
            "unchecked_races": races.unchecked(self._calls_before, final),
            "swapped": [
                {
                    "op": op,
                    "library": str(library.library.path),
                    "asked": library.is_asked(op),
                    "flags": library.library.flags,
                    "calls": library.calls(op) - before if final else None,
                }
                for (library, op), before in self._calls_before.items()
            ],
        }
        uncaught = self._uncaught_error()
        if isinstance(uncaught, tf.errors.OpError):
            process["uncaught_status"] = uncaught.error_code
            process["uncaught_message"] = uncaught.message[:_LONGEST_MESSAGE]
            process["uncaught_line"] = user_code.in_traceback(uncaught)
        elif isinstance(uncaught, Exception | KeyboardInterrupt):
            # Unlike str(), this survives an exception that cannot print itself.
            message = str(traceback.TracebackException.from_exception(uncaught, limit=0))
            line = user_code.in_traceback(uncaught)
            process["raised"] = type(uncaught).__name__, message[:_LONGEST_MESSAGE], line
        process["stopped_on_nan"] = isinstance(uncaught, NonFiniteError)
        if final and (memory := processes.memory("self")):
            process["peak_bytes"] = memory.peak
        metadata.write(self.folder / metadata.PROCESS, process)

    def _uncaught_error(self) -> BaseException | None:
        last = getattr(sys, "last_value", None)
        return self._uncaught or (last if id(last) != self._earlier_error else None)

    def describe(self, final: bool = False) -> None:
        if not final:
            self._check_files()
        if not self.has_part:
            return
        try:
            self._describe(final)
        except OSError as error:
            notice(f"could not update {self.folder}: {error.strerror}")

    def _stop_hook(self) -> None:
        if self.observer:
            error = self._uncaught_error()
            self.observer.stop(error if isinstance(error, tf.errors.OpError) else None)
        if self.handle is not None:
            from tfnative_dbg.watch import _hooks

            _hooks.stop_watch(self.handle)
            self.handle = None

    def stop(self, uncaught: BaseException | None = None) -> None:
        if self not in _recorders:
            return
        _recorders.remove(self)
        self._uncaught = uncaught
        self._patches.close()
        # While the hook has the files open, no other file can get their inodes.
        replaced = self._check_files()
        self._stop_hook()
        if self.has_part and self._options.level != OFF:
            checksums.store(self.folder, replaced)
        self.describe(final=True)
        self._uncaught = None


def _describe_all() -> None:
    for recorder in _recorders:
        recorder.describe()


def _restart_in_child() -> None:
    """After a fork. The hook's own fork handler has already released the parent's files."""
    for recorder in _recorders:
        recorder._forked_after_start = swap.ops_have_run()
        if recorder.observer:
            recorder.observer.abandon()
        # The child records for itself, and sends nothing.
        if recorder.watch_filter:
            recorder.watch_filter.close()
        recorder._options = dataclasses.replace(
            recorder._options, stream=(), stream_values=(), selective=False
        )
        recorder.sender = recorder.watch_filter = None
        try:
            recorder._start(just_forked=True)
        except Error as error:
            # If the folder was deleted, the parent says so.
            if recorder._recording.exists():
                notice(f"process {os.getpid()} is not watched: {error}")


swap.listeners.append(_describe_all)
os.register_at_fork(after_in_child=_restart_in_child)
