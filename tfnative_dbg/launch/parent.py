"""Builds what a script needs, and starts it."""

import ctypes
import dataclasses
import functools
import json
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tfnative_dbg.builder import builds
from tfnative_dbg.builder.library import Library
from tfnative_dbg.builder.stamp import stamp
from tfnative_dbg.catalog.registrations import load_catalog
from tfnative_dbg.environment import settings
from tfnative_dbg.kernels import sanitizers
from tfnative_dbg.kernels.choice import Choice
from tfnative_dbg.launch.relay import CATCHABLE, Relay, libc
from tfnative_dbg.watch import hooks
from tfnative_dbg.watch.options import OFF, VMODULE, Options, vmodule

_BOOTSTRAP = Path(__file__).with_name("bootstrap")
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Plan:
    libraries: Sequence[Library]
    keep_optimizers: bool
    options: Options
    hooks: Path | None
    # Also what the script's own calls of dbg.swap() can then use.
    sanitize: Sequence[str]
    kernel_flags: Sequence[str]

    def __post_init__(self) -> None:
        sanitizers.check_start(self._sanitizers())

    def _sanitizers(self) -> set[str]:
        """A library that was built earlier brings its own."""
        return {*self.sanitize, *(name for each in self.libraries for name in each.sanitize)}

    def variables(self, recording: Path | None) -> dict[str, str]:
        """What the script's environment gains."""
        plan = {
            "stamp": stamp(),
            "libraries": [(str(library.path), library.asked) for library in self.libraries],
            "keep_optimizers": self.keep_optimizers,
            "options": dataclasses.asdict(self.options),
            "launcher": os.getpid(),
            "hooks": self.hooks and str(self.hooks),
            "recording": recording and str(recording.absolute()),
        }
        path = os.pathsep.join(filter(None, [str(_BOOTSTRAP), os.environ.get("PYTHONPATH")]))
        variables = {settings.PLAN: json.dumps(plan), "PYTHONPATH": path}
        if self.options.vlog:
            levels = vmodule(self.options.vlog), os.environ.get(VMODULE)
            variables[VMODULE] = ",".join(filter(None, levels))
        variables |= sanitizers.variables(sanitizers.compiled(self._sanitizers()), recording)
        # A relative one would move if the script changed folder.
        return variables | {settings.CACHE: str(settings.cache_dir())}


def make_plan(choice: Choice, keep_optimizers: bool, options: Options) -> Plan:
    load_catalog()
    options = dataclasses.replace(options, guard=sanitizers.GUARD in choice.flags.sanitize)
    if options.level == OFF:
        libraries, sanitize = choice.libraries(), choice.flags.sanitize
        return Plan(libraries, keep_optimizers, options, None, sanitize, choice.as_flags())
    prebuilt = choice.prebuilt_hooks()
    libraries = choice.libraries(hooks=prebuilt is None)
    module = prebuilt or builds.hooks_path()
    hooks.prepare(module, options.level)
    return Plan(
        libraries, keep_optimizers, options, module, choice.flags.sanitize, choice.as_flags()
    )


def shell_status(status: int) -> int:
    return status if status >= 0 else 128 - status


class Child:
    """A process that gets this one's signals, and whose end this one lives to see.

    Signals stay blocked here from now on, so that a late one cannot replace the child's status.
    """

    def __init__(self, command: Sequence[str], variables: Mapping[str, str]) -> None:
        self._handlers = {number: signal.getsignal(number) for number in CATCHABLE}
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, CATCHABLE)
        # If it were ignored, the kernel would discard the child's status.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._process = subprocess.Popen(
            command,
            env=os.environ | dict(variables),
            close_fds=False,
            preexec_fn=functools.partial(self._before_exec, os.getpid()),
        )
        self.pid = self._process.pid
        self.relay = Relay(self.pid, command[1:])
        for number in CATCHABLE - {signal.SIGCHLD}:
            signal.signal(number, self.relay.hold)

    def _before_exec(self, launcher: int) -> None:
        # SIGKILL cannot be passed on in any other way.
        libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != launcher:
            signal.raise_signal(signal.SIGKILL)
        for number, handler in self._handlers.items():
            signal.signal(number, handler if handler == signal.SIG_IGN else signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def wait(self) -> int:
        """Its status, or minus the signal that ended it."""
        while (status := self._process.poll()) is None:
            self.relay.step()
        # It runs on while its stacks are read, and may have reached its end meanwhile.
        return -signal.SIGQUIT if self.relay.job_has_quit and status >= 0 else status

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        self.relay.close()
