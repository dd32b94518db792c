"""Sends random signals, at random moments, to jobs under `tfndbg run` and under `dbg.watch`.

A job that does not handle its signal must die of it, and must not be called ok. One that handles it
must get it once. None may freeze, or outlive its launcher.

Importing TensorFlow takes seconds, so most trials are forks of this process, which has done so: the
launcher forks its job where it would execute Python. Every Nth trial runs the real command.
"""

import argparse
import contextlib
import dataclasses
import json
import os
import random
import resource
import select
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import tensorflow as tf

import tfnative_dbg as dbg
from tfnative_dbg.environment import settings
from tfnative_dbg.errors import Error
from tfnative_dbg.kernels.choice import Choice
from tfnative_dbg.launch import child, parent
from tfnative_dbg.launch.recorded import run_recorded
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.report.summary import summarize
from tfnative_dbg.watch import hooks
from tfnative_dbg.watch.options import Options

HARMLESS = {signal.SIGCHLD, signal.SIGCONT, signal.SIGURG, signal.SIGWINCH}
STOPPING = {signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
FATAL = sorted(number for number in signal.valid_signals() - HARMLESS - STOPPING if number < 36)
# What ends real jobs is drawn more often.
USUAL = [signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1]
FROZEN_SECONDS = 120


@dataclasses.dataclass(frozen=True)
class Trial:
    under: str  # "run" or "watch"
    target: str  # "launcher", "job", "group" or "each"
    number: int
    is_handled: bool
    delay: float
    is_real: bool


def draw(rng: random.Random, under: str, is_real: bool) -> Trial:
    number = int(rng.choice(rng.choice([USUAL, FATAL])))
    target = rng.choice(["launcher", "job", "group", "each"]) if under == "run" else "job"
    is_handled = number != signal.SIGKILL and rng.random() < 0.3
    return Trial(under, target, number, is_handled, 0.3 * rng.random() ** 2, is_real)


def job(number: int, is_handled: bool, watch: Callable[[], Any] = contextlib.nullcontext) -> None:
    """Prints its pid and a line for each signal, and works until its standard input ends."""
    if is_handled:
        signal.signal(number, lambda *_: os.write(1, b"signal\n"))
    elif number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.write(1, b"%d\n" % os.getpid())
    with watch():
        step = tf.function(lambda x: tf.tanh(x @ x), autograph=False)
        x = tf.ones([32, 32])
        while not select.select([0], [], [], 0.002)[0]:
            x = step(x) + 1


class Fork:
    """As much of Popen as the launcher uses."""

    def __init__(self, action: Callable[[], int | None]) -> None:
        self.returncode: int | None = None
        self.pid = os.fork()
        if self.pid == 0:
            status = 99
            try:
                status = action() or 0
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(status)

    def poll(self) -> int | None:
        if self.returncode is None and (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
            self.returncode = os.waitstatus_to_exitcode(ended[1])
        return self.returncode


def launch(trial: Trial, plan: parent.Plan, out: Path) -> int:
    command = [sys.executable, __file__, "--job", str(trial.number), str(int(trial.is_handled))]
    if trial.is_real:
        tfndbg = Path(sys.executable).with_name("tfndbg")
        os.execv(tfndbg, [tfndbg, "run", "--out", out, *command[1:]])

    def fork_job(
        _: object, env: dict[str, str], preexec_fn: Callable[[], None], **__: object
    ) -> Fork:
        def start() -> None:
            preexec_fn()
            child._carry_out(json.loads(env[settings.PLAN]))
            job(trial.number, trial.is_handled)

        return Fork(start)

    vars(parent)["subprocess"] = SimpleNamespace(Popen=fork_job)
    return run_recorded(plan, command, out)


def start(trial: Trial, plan: parent.Plan, out: Path) -> tuple[Fork, Any, Any]:
    """The first process of a new session, its standard input and its standard output."""
    (its_input, to_it), (from_it, its_output) = os.pipe(), os.pipe()

    def begin() -> int | None:
        os.setsid()
        os.close(to_it)
        os.dup2(its_input, 0)
        os.dup2(its_output, 1)
        os.dup2(os.open(out.with_name("stderr"), os.O_WRONLY | os.O_CREAT), 2)
        if trial.under == "run":
            return launch(trial, plan, out)
        job(trial.number, trial.is_handled, lambda: dbg.watch(out=out))
        return 0

    first = Fork(begin)
    os.close(its_input)
    os.close(its_output)
    return first, os.fdopen(to_it, "wb", 0), os.fdopen(from_it, "rb", 0)


def send(trial: Trial, first: int, job_pid: int) -> None:
    pids = {"launcher": [first], "job": [job_pid], "group": [-first]}.get(trial.target)
    if pids is None:
        children = Path(f"/proc/{first}/task/{first}/children").read_text().split()
        pids = [first, *map(int, children)]
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, trial.number)


def next_line(output: Any) -> bytes:
    if not select.select([output], [], [], FROZEN_SECONDS)[0]:
        raise TimeoutError
    return bytes(output.readline())


def outcome(out: Path) -> str | None:
    try:
        return str(summarize(Folder(out))["outcome"])
    except Error:
        return None  # killed before there was a recording


def fault(trial: Trial, plan: parent.Plan, out: Path) -> str | None:
    first, its_input, output = start(trial, plan, out)
    try:
        job_pid = int(next_line(output))
        time.sleep(trial.delay)
        send(trial, first.pid, job_pid)
        seen = 0
        if trial.is_handled:
            seen += bool(next_line(output))
            time.sleep(0.3)  # for a second copy
            its_input.close()
        # The output ends when no process holds it, so an orphan counts as a freeze.
        while next_line(output):
            seen += 1
        status = os.waitstatus_to_exitcode(os.waitpid(first.pid, 0)[1])
    except TimeoutError:
        return "freeze"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(first.pid, signal.SIGKILL)
        its_input.close()
        output.close()
    if trial.is_handled:
        return None if (seen, status) == (1, 0) else f"changed signal: {seen} seen, status {status}"
    launcher_lives = trial.under == "run" and (
        trial.number != signal.SIGKILL or trial.target == "job"
    )
    if status != (128 + trial.number if launcher_lives else -trial.number):
        return f"changed signal: status {status}"
    return "false ok" if outcome(out) == "ok" else None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--under", choices=["run", "watch"], help="default: both, in turns")
    parser.add_argument("--real-every", type=int, default=25, metavar="N")
    parser.add_argument("--job", type=int, nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.job:
        job(*arguments.job)
        return 0
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    plan = parent.make_plan(Choice([]), False, Options("check"))
    hooks.load(plan.hooks)
    rng, faults = random.Random(arguments.seed), 0
    for index in range(1, arguments.kills + 1):
        under = arguments.under or ("run", "watch")[index % 2]
        trial = draw(rng, under, under == "run" and index % arguments.real_every == 0)
        with tempfile.TemporaryDirectory() as folder:
            if found := fault(trial, plan, Path(folder, "out")):
                faults += 1
                print(f"{found}: {trial}", Path(folder, "stderr").read_text()[-600:], flush=True)
    print(f"{arguments.kills} kills, {faults} faults")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
