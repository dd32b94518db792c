"""Runs the real commands, as a user does."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import tfnative_dbg as dbg
from tfnative_dbg.environment.wheel import find_wheel

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests/data"
BIN = Path(sys.executable).parent


def run(*command, status=0, cwd=None, **variables):
    done = subprocess.run(
        [*map(str, command)],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == status, f"status {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def tfndbg(*arguments, **options):
    return run(BIN / "tfndbg", *arguments, **options)


@contextlib.contextmanager
def started(*command, **variables):
    """A job in a process group of its own, as at a terminal, of which nothing is left behind."""
    job = subprocess.Popen(
        [*map(str, command)],
        env=os.environ | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace",
        start_new_session=True,
    )
    try:
        yield job
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(job.pid, signal.SIGKILL)
        job.communicate()


def crashed(action, out, **options):
    """Runs `action` under a watch, in a fork. Returns its fatal signal and the findings."""
    if (child := os.fork()) == 0:
        try:
            with dbg.watch(out=out, **options):
                action()
        finally:
            os._exit(0)
    return -os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), dbg.open(out).findings()


def refusal(*arguments, **options):
    """The message of a command that must fail as users are promised: clearly, with a next step."""
    message = tfndbg(*arguments, status=2, **options).stderr
    assert "Traceback" not in message
    assert re.search(r"\nnext: .+\n\Z", message), message
    return message


def stop_cached_bazel(python, **variables):
    """Ends the server that builds with this Python have started."""
    code = """
        import os
        from tfnative_dbg.builder import launcher, workspace
        from tfnative_dbg.environment.toolchain import CLANG
        if CLANG.find() and workspace.workspace().exists():
            os.chdir(workspace.workspace())
            launcher.main("shutdown")
    """
    run(python, "-c", textwrap.dedent(code), cwd="/", **variables)


def script(folder, text, name="script.py"):
    (folder / name).write_text(textwrap.dedent(text))
    return folder / name


def report(folder):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(tfndbg("report", folder, "--json").stdout, parse_constant=refuse)


def swapped_calls(folder):
    return {swap["op"]: swap["calls"] for swap in report(folder)["swapped"]}


def line_of(file, text, after=""):
    """The number of the first line with `text`, past the first with `after`."""
    lines = Path(file).read_text().splitlines()
    start = next(index for index, line in enumerate(lines) if after in line)
    return next(index + 1 for index in range(start, len(lines)) if text in lines[index])


def unary_op_line():
    """A line of Log's Compute, in the wheel's header, at which `inp` is set."""
    header = find_wheel().include / "tensorflow/core/kernels/cwise_ops_common.h"
    return line_of(header, "Tensor* out = nullptr;", after="class UnaryOp ")


def errors(run):
    return [finding for finding in run.findings() if finding.severity == "error"]


def blamed(run):
    """The op of the first error, and the comment on its line."""
    first, *_ = errors(run)
    return first.op, first.python and first.python.text.rpartition("# ")[2]


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return f"127.0.0.1:{taken.getsockname()[1]}"


@contextlib.contextmanager
def tensorboard(*command):
    """Yields its address, once it has printed it."""
    with started(*command, "--host", "127.0.0.1", "--port", 0) as server:
        said = ""
        while not (found := re.search(r"http://\S+?:\d+/", said)):
            line = server.stderr.readline()
            assert line, said
            said += line
        threading.Thread(target=server.stderr.read, daemon=True).start()
        yield found[0]


def next_line(output):
    """The first `next:` line that a command printed."""
    return re.search(r"^next: (.*)$", output, re.MULTILINE)[1]


def tutorial_steps(page):
    """Each command of a page, and a pattern for each line that the page says it prints."""
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    for session in (session for block in blocks for session in re.split(r"(?m)^\$ ", block)[1:]):
        command, *lines = session.replace("\\\n", "").splitlines()
        yield command, [".*".join(map(re.escape, line.split("..."))) for line in lines]


def as_printed(line, cwd, typed="", status=0):
    """Pastes a line into a shell. `typed` is for a debugger's prompt. Returns all its output."""
    done = subprocess.run(
        ["sh", "-c", line],
        cwd=cwd,
        env=os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"},
        input=typed,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
    assert done.returncode == status, f"{line}\nstatus {done.returncode}\n{done.stdout}"
    return done.stdout
