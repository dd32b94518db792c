"""Builds what a script needs, and starts it."""

import dataclasses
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
from tfnative_dbg.watch import hooks
from tfnative_dbg.watch.options import OFF, VMODULE, Options, vmodule

_BOOTSTRAP = Path(__file__).with_name("bootstrap")


@dataclass(frozen=True)
class Plan:
    libraries: Sequence[Library]
    keep_optimizers: bool
    options: Options
    hooks: Path | None
    # Also what the script's own calls of dbg.swap() can then use.
    sanitize: Sequence[str]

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
        needed = {*self.sanitize, *(name for each in self.libraries for name in each.sanitize)}
        variables |= sanitizers.variables(needed, recording)
        # A relative one would move if the script changed folder.
        return variables | {settings.CACHE: str(settings.cache_dir())}


def make_plan(choice: Choice, keep_optimizers: bool, options: Options) -> Plan:
    load_catalog()
    if options.level == OFF:
        return Plan(choice.libraries(), keep_optimizers, options, None, choice.flags.sanitize)
    prebuilt = choice.prebuilt_hooks()
    libraries = choice.libraries(hooks=prebuilt is None)
    module = prebuilt or builds.hooks_path()
    hooks.run_self_test(module)
    return Plan(libraries, keep_optimizers, options, module, choice.flags.sanitize)


def shell_status(status: int) -> int:
    return status if status >= 0 else 128 - status


class Child:
    """A process that this one outlives, whichever signal comes."""

    def __init__(self, command: Sequence[str], variables: Mapping[str, str]) -> None:
        self._process = subprocess.Popen(command, env=os.environ | dict(variables), close_fds=False)
        self._signals: list[int] = []
        # A terminal sends the first two to the child as well.
        noted = signal.SIGINT, signal.SIGQUIT
        passed_on = signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2
        self._handlers = {
            **{s: signal.signal(s, lambda number, _: self._signals.append(number)) for s in noted},
            **{s: signal.signal(s, lambda n, _: self._process.send_signal(n)) for s in passed_on},
        }

    def take_signals(self) -> list[int]:
        taken, self._signals = self._signals, []
        return taken

    def wait(self, seconds: float | None = None) -> int | None:
        """Its status, or minus the signal that ended it, or None while it runs."""
        try:
            return self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
