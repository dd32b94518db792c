"""A job under `tfndbg run` sees the signals, and the terminal, that it would see by itself."""

import contextlib
import os
import re
import select
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from commands import BIN, ROOT, report, run, script, started, tfndbg

RUN = BIN / "tfndbg", "run"
CATCHABLE = sorted(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP})
LAST = CATCHABLE[-2]
# A real-time signal is queued, so this sees every copy of one. It prints the others as they come.
ECHO = """
    import os, signal, sys
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    exec(sys.argv[1])
    print(os.getpid(), flush=True)
    while True:
        print(int(signal.sigwaitinfo(signal.valid_signals()).si_signo), flush=True)
"""


def _children(pid):
    return [*map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]


def _state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def _until(condition):
    end = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.01)


def _to_each(pids, number):
    for pid in pids:
        os.kill(pid, number)


SENDERS = {
    "launcher": os.kill,
    "group": os.killpg,
    "each, launcher first": lambda pid, number: _to_each([pid, *_children(pid)], number),
    "each, launcher last": lambda pid, number: _to_each([*_children(pid), pid], number),
}


@contextlib.contextmanager
def _echo(tmp_path, first=""):
    with started(*RUN, "--out", tmp_path / "out", script(tmp_path, ECHO), first) as job:
        pid = int(job.stdout.readline())
        _until(lambda: len(_children(job.pid)) == 2)
        yield job, pid


def _seen(job, send, numbers):
    """What the job gets of them, up to a last signal that cannot overtake any copy."""
    seen = []
    for number in numbers:
        send(job.pid, number)
        seen.append(int(job.stdout.readline()))
    os.kill(job.pid, LAST)
    return [*seen, *iter(lambda: int(job.stdout.readline()), LAST)]


@pytest.mark.parametrize("to", SENDERS)
def test_every_signal_arrives_once(to, tmp_path):
    numbers = [number for number in CATCHABLE if number != LAST]
    with _echo(tmp_path) as (job, _):
        assert _seen(job, SENDERS[to], numbers) == numbers


def test_stops_arrive_once_when_the_witness_is_slow(tmp_path):
    text = """
        import sys, threading
        from tfnative_dbg.launch.parent import Child

        with Child([sys.executable, sys.argv[1], ""], {}) as child:
            tell = child.relay._witness.tell
            child.relay._witness.tell = lambda request: threading.Timer(1, tell, [request]).start()
            child.wait()
    """
    stops = [signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU]
    with started(sys.executable, script(tmp_path, text), script(tmp_path, ECHO, "echo.py")) as job:
        job.stdout.readline()
        _until(lambda: len(_children(job.pid)) == 2)
        assert _seen(job, os.killpg, stops) == stops


def test_one_signal_by_one_way_after_another(tmp_path):
    with _echo(tmp_path) as (job, _):
        for send in [*SENDERS.values()] * 2:
            assert _seen(job, send, [signal.SIGRTMIN] * 3) == [signal.SIGRTMIN] * 3


def test_real_time_signals_by_two_ways_do_not_merge(tmp_path):
    with _echo(tmp_path) as (job, _):
        os.kill(job.pid, signal.SIGRTMIN)
        assert _seen(job, os.killpg, [signal.SIGRTMIN]) == [signal.SIGRTMIN] * 2


def test_a_job_that_leaves_the_group_still_gets_its_signals(tmp_path):
    with _echo(tmp_path, "os.setpgrp()") as (job, _):
        for send in SENDERS.values():
            assert _seen(job, send, [signal.SIGRTMIN]) == [signal.SIGRTMIN]


def test_a_signal_to_the_parent_goes_there(tmp_path):
    code = script(tmp_path, "import os, sys; os.kill(os.getppid(), 10); sys.stdin.read()")
    command = shlex.join(map(str, [*RUN, "--out", tmp_path / "out", code]))
    with started("sh", "-c", f"trap 'echo told' USR1; exec 3<&0; {command} <&3 & wait") as shell:
        assert shell.stdout.readline() == "told\n"


def test_ignored_and_blocked_signals_are_inherited(tmp_path):
    text = """
        import signal, sys
        print([n for n in range(1, 32) if signal.getsignal(n) == signal.SIG_IGN])
        print(sorted(signal.pthread_sigmask(signal.SIG_BLOCK, [])))
        sys.exit(3)
    """

    def as_nohup_and_worse():
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGCHLD):
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    plain, ours = (
        subprocess.run(
            [*start, script(tmp_path, text)], preexec_fn=as_nohup_and_worse, capture_output=True
        )
        for start in ([sys.executable], [*RUN, "--out", tmp_path / "out"])
    )
    assert (ours.returncode, ours.stdout) == (3, plain.stdout) and b"SIGUSR2" in ours.stdout


def test_a_killed_launcher_leaves_nothing_behind(tmp_path):
    with _echo(tmp_path) as (job, _):
        children = _children(job.pid)
        job.kill()
        _until(lambda: all(_state(pid) == "Z" for pid in children))


def test_the_launcher_stops_and_goes_on_with_the_job(tmp_path):
    with _echo(tmp_path) as (job, pid):
        os.kill(pid, signal.SIGSTOP)
        assert os.WIFSTOPPED(os.waitpid(job.pid, os.WUNTRACED)[1])
        os.kill(pid, signal.SIGCONT)
        assert int(job.stdout.readline()) == signal.SIGCONT
        assert _seen(job, os.kill, [signal.SIGTERM]) == [signal.SIGTERM]

        os.killpg(job.pid, signal.SIGSTOP)
        _until(lambda: {*map(_state, [job.pid, *_children(job.pid)])} == {"T"})
        assert _seen(job, os.kill, [signal.SIGCONT]) == [signal.SIGCONT]


def test_a_launcher_that_was_stopped_while_it_relayed_goes_on(tmp_path):
    text = """
        import os, signal
        from tfnative_dbg.launch.parent import Child

        def pass_on_and_stop(each):
            pass_on(each)
            if each.number == signal.SIGWINCH:
                os.killpg(0, signal.SIGSTOP)

        with Child(["sleep", "600"], {}) as child:
            pass_on, child.relay._pass_on = child.relay._pass_on, pass_on_and_stop
            print(child.pid, flush=True)
            child.wait()
    """
    with started(sys.executable, script(tmp_path, text)) as job:
        pid = int(job.stdout.readline())
        os.kill(job.pid, signal.SIGWINCH)
        _until(lambda: {*map(_state, [job.pid, *_children(job.pid)])} == {"T"})
        os.kill(job.pid, signal.SIGCONT)
        _until(lambda: _state(pid) != "T")
        assert _state(pid) != "Z"


@pytest.mark.parametrize("pipe", ["| head -1", "2>&1 | head -1", "2>&- | head -1", ">&-"])
def test_the_status_survives_a_closed_output(pipe, tmp_path):
    text = """
        import select, sys
        if sys.stdout:
            print("first", flush=True)
            closed = select.poll()
            closed.register(1, 0)
            closed.poll()
        sys.exit(3)
    """
    command = shlex.join(map(str, [*RUN, "--out", tmp_path / "out", script(tmp_path, text)]))
    run("bash", "-o", "pipefail", "-c", f"{command} {pipe}", status=3)


def test_error_exitcode(tmp_path):
    text = """
        import sys, tensorflow as tf
        print(tf.math.log(float(sys.argv[1])))
    """
    flags = ["run", "--error-exitcode", 7]
    tfndbg(*flags, script(tmp_path, text), 1, cwd=tmp_path)
    tfndbg(*flags, script(tmp_path, text), -1, cwd=tmp_path, status=7)
    tfndbg(*flags, script(tmp_path, "raise SystemExit(3)"), cwd=tmp_path, status=3)
    removes = script(tmp_path, "import shutil; shutil.rmtree('tfndbg-runs')")
    assert "could not finish" in tfndbg(*flags, removes, cwd=tmp_path, status=7).stderr
    assert "0 to 255" in tfndbg("run", "--error-exitcode", 256, removes, status=2).stderr


class _Terminal:
    def __init__(self, descriptor):
        self._descriptor, self._unread, self.shown = descriptor, "", ""

    def type(self, keys, then):
        os.write(self._descriptor, keys.encode())
        while then not in self._unread:
            assert select.select([self._descriptor], [], [], 90)[0], self.shown
            self._unread += (more := os.read(self._descriptor, 4096).decode(errors="replace"))
            self.shown += more
        self._unread = self._unread.partition(then)[2]


@contextlib.contextmanager
def _shell():
    """An interactive bash on a terminal of its own. Closing that hangs up on its jobs."""
    ours, its = os.openpty()
    command = ["setsid", "--ctty", "bash", "--norc", "--noediting", "+o", "history", "-i"]
    with subprocess.Popen(command, stdin=its, stdout=its, stderr=its):
        os.close(its)
        try:
            yield _Terminal(ours)
        finally:
            os.close(ours)


def test_at_a_terminal(tmp_path):
    text = """
        import os, signal, time, tensorflow as tf
        tf.ones([2]) + 1
        presses = []
        signal.signal(signal.SIGINT, lambda *_: presses.append(1) or print("press", len(presses)))
        print("read", input(f"pid {os.getpid()} ready").upper())
        signal.signal(signal.SIGINT, signal.default_int_handler)
        tf.py_function(lambda: breakpoint(), [], [])
        print("presses:", len(presses))
        time.sleep(600)
    """
    command = shlex.join(map(str, [*RUN, "--out", tmp_path / "out", script(tmp_path, text)]))
    with _shell() as terminal:
        terminal.type(f"ulimit -c 0; {command}\n", then="ready")
        pid = re.search(r"pid (\d+) ready", terminal.shown)[1]

        def press_ctrl_c(then):
            # Python misses a signal that comes between its prompt and its read.
            _until(lambda: _state(pid) == "S")
            terminal.type("\x03", then)

        for count in (1, 2, 3):
            press_ctrl_c(then=f"press {count}")
        terminal.type("\x1a", then="Stopped")
        # In the background, it is stopped again as it reads.
        terminal.type("bg; wait %1; echo status $?\n", then=f"status {128 + signal.SIGTTIN}")
        terminal.type("fg\n", then="script.py")
        terminal.type("a line\n", then="(Pdb)")
        for _ in range(3):
            press_ctrl_c(then="KeyboardInterrupt")
            terminal.type("time.sleep(0.7) or 6 * 7\n", then="Pdb)")
            terminal.type("", then="Pdb)")
        terminal.type("continue\n", then="presses: 3")
        terminal.type("\x1c", then="recording in")
        terminal.type("echo status $?\n", then=f"status {128 + signal.SIGQUIT}")
    assert "read A LINE" in terminal.shown and "press it again" not in terminal.shown
    assert report(tmp_path / "out")["findings"][0]["signal"] == signal.SIGQUIT


def test_a_job_that_answers_ctrl_c_between_steps_is_never_ended(tmp_path):
    text = """
        import signal, sys, tensorflow as tf

        @tf.function
        def step():
            end = tf.timestamp() + 0.3
            while tf.timestamp() < end:
                pass

        seen = []
        for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
            signal.signal(number, lambda n, _: seen.append(n) or print(n, flush=True))
        step()
        print("ready", flush=True)
        while signal.SIGTERM not in seen:
            step()
    """
    with started(*RUN, "--out", tmp_path / "out", script(tmp_path, text)) as job:
        assert job.stdout.readline() == "ready\n"
        for number in (*[signal.SIGINT] * 3, signal.SIGQUIT, signal.SIGINT, signal.SIGTERM):
            os.killpg(job.pid, number)
            assert int(job.stdout.readline()) == number
        assert job.communicate(timeout=120)[0] == ""
    assert (job.returncode, report(tmp_path / "out")["outcome"]) == (0, "ok")


def test_random_kills():
    soak = ROOT / "benchmarks/soak_kills.py"
    shown = run(sys.executable, soak, "--kills", 12, "--under", "run", "--real-every", 12).stdout
    assert shown == "12 kills, 0 faults\n"
