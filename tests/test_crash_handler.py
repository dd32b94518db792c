"""The signal handler loses no crash, invents none, and leaves the job's own signals alone."""

import ctypes
import faulthandler
import os
import runpy
import signal
import subprocess
import threading

import pytest
import tensorflow as tf
from commands import DATA, ROOT, crashed, line_of, report, script, tfndbg

import tfnative_dbg as dbg
from tfnative_dbg.report.findings import finding_text

CRASHING = DATA / "crashing.cc"
fresh = pytest.mark.fresh


def _crash(how, where="kernel"):
    dbg.swap(CRASHING).crashing(0, how=how, where=where)  # crashing


def _lines(finding):
    return [frame["line"] for frame in finding.stack if frame["file"] == str(CRASHING)]


@fresh
@pytest.mark.parametrize("where", ["pool", "thread"])
def test_an_abort_inside_free(where, tmp_path):
    def action():
        signal.signal(signal.SIGALRM, lambda *_: None)
        # The unwinder allocates when it first meets code that XLA has compiled.
        tf.function(tf.exp, jit_compile=True)(tf.ones([3]))
        _crash("overrun", where)

    number, [finding] = crashed(action, tmp_path)
    assert (number, finding.signal) == (signal.SIGABRT, signal.SIGABRT)
    assert finding.message.startswith("the heap was damaged by earlier code; glibc's message is: ")
    assert (finding.op, finding.python, finding.next) == (
        None,
        None,
        'watch again with sanitize="guard"',
    )
    assert _lines(finding)[0] == line_of(CRASHING, "// overrun")


@fresh
def test_a_stack_overflow_in_a_pool_thread(tmp_path):
    number, [finding] = crashed(lambda: _crash("overflow", "pool"), tmp_path)
    assert (number, finding.op) == (signal.SIGSEGV, "Crashing")
    assert finding.python.text.endswith("# crashing")
    assert _lines(finding)[-1] == line_of(CRASHING, "// overflow")


@fresh
@pytest.mark.parametrize("where", ["kernel", "pool"])
def test_the_callers_of_generated_code(where, tmp_path):
    number, [finding] = crashed(lambda: _crash("generated", where), tmp_path)
    assert (number, finding.stack[0]["library"]) == (signal.SIGSEGV, None)
    callers = [line_of(CRASHING, text) for text in ("// generated", '"generated"')]
    assert [frame["line"] for frame in finding.stack[1:3]] == callers


@fresh
def test_an_uncaught_exception_is_named(tmp_path):
    _, [finding] = crashed(lambda: _crash("throw", "thread"), tmp_path)
    assert finding.message.endswith("uncaught std::out_of_range")


@fresh
@pytest.mark.parametrize(
    ("where", "place"), [("shape", "shape function"), ("constructor", "constructor")]
)
def test_a_crash_before_the_kernel_names_the_op(where, place, tmp_path):
    def action():
        ops = dbg.swap(CRASHING)

        def step():
            ops.crashing(0, how="divide", where=where, name="odd")  # traced

        tf.function(step, autograph=False)()

    number, [finding] = crashed(action, tmp_path)
    assert number == signal.SIGFPE
    assert finding.message == f"SIGFPE outside any kernel, in the {place} of Crashing"
    assert (finding.node, finding.python.text.rpartition("# ")[2]) == ("odd", "traced")
    assert finding.attributes == {
        "dtype": "DT_HALF",
        "how": '"divide"',
        "like": "[4,5]",
        "rate": "0.25",
        "sizes": "[2, -3]",
        "where": f'"{where}"',
    }
    line = line_of(CRASHING, "// shape" if where == "shape" else '"divide"')
    assert f"crashing.cc:{line}" in finding_text(finding)
    # As from a vendor's library, with no lines, and with or without names.
    for function in (None, "std::_Function_handler<int ()>::_M_invoke()"):
        bare = {"function": function, "file": None, "line": None, "library": "/libv.so"}
        stack = [finding.stack[0] | bare | {"offset": 0x1234}, *finding.stack[1:]]
        assert "libv.so+0x1234" in finding_text(dict(finding) | {"stack": stack})


@fresh
@pytest.mark.parametrize("times", [1, 20])
def test_a_crash_after_signals_that_were_survived(times, tmp_path):
    def action():
        heard = []
        signal.signal(signal.SIGABRT, lambda number, _: heard.append(number))
        signal.signal(signal.SIGBUS, signal.SIG_IGN)
        for _ in range(times):
            signal.raise_signal(signal.SIGABRT)
            signal.raise_signal(signal.SIGBUS)
        assert len(heard) == times and not dbg.open(tmp_path).findings()
        _crash("null")

    number, [finding] = crashed(action, tmp_path)
    assert (number, finding.signal, finding.op) == (signal.SIGSEGV, signal.SIGSEGV, "Crashing")


@fresh
def test_a_survived_signal_is_not_blamed_for_a_kill(tmp_path):
    def action():
        os.dup2(os.open(tmp_path / "stderr", os.O_WRONLY | os.O_CREAT), 2)
        signal.signal(signal.SIGSEGV, lambda *_: None)
        os.kill(os.getpid(), signal.SIGSEGV)
        os.kill(os.getpid(), signal.SIGKILL)

    number, findings = crashed(action, tmp_path)
    assert number == signal.SIGKILL
    assert signal.SIGSEGV not in [finding.signal for finding in findings]
    assert "crash" not in (tmp_path / "stderr").read_text()


@fresh
@pytest.mark.parametrize("handler", [signal.SIG_IGN, print], ids=["ignored", "handled"])
def test_no_handler_survives_abort(handler, tmp_path):
    def action():
        signal.signal(signal.SIGABRT, handler)
        _crash("abort")

    number, [finding] = crashed(action, tmp_path)
    assert (number, finding.op) == (signal.SIGABRT, "Crashing")


@fresh
@pytest.mark.parametrize(
    ("before", "during", "dumps"),
    [
        ("enable", "", 1),
        ("enable", "disable", 0),
        ("enable", "disable enable", 1),
        ("", "enable", 1),
        ("", "enable disable", 0),
        ("", "enable subprocess", 1),
        ("watch enable", "disable", 0),
        ("enable watch disable", "", 0),
        ("handle", "default", 0),
        ("enable", "handle default", 0),
    ],
)
def test_the_job_changes_its_handlers(before, during, dumps, tmp_path):
    log = (tmp_path / "faulthandler").open("w")
    steps = {
        "enable": lambda: faulthandler.enable(log),
        "disable": faulthandler.disable,
        "handle": lambda: signal.signal(signal.SIGSEGV, print),
        "default": lambda: signal.signal(signal.SIGSEGV, signal.SIG_DFL),
        "watch": lambda: dbg.watch().stop(),
        "subprocess": lambda: subprocess.run("true"),
    }

    def action():
        for step in during.split():
            steps[step]()
        ctypes.string_at(8)  # outside

    for step in before.split():
        steps[step]()
    number, [finding] = crashed(action, tmp_path)
    assert (number, finding.message) == (
        signal.SIGSEGV,
        "SIGSEGV outside any kernel, at address 0x8",
    )
    assert finding.python.text.endswith("# outside")
    assert (tmp_path / "faulthandler").read_text().count("Fatal Python error") == dumps


@fresh
def test_a_crash_while_another_thread_leaves_the_watch(tmp_path):
    def action():
        # The dump blocks on a full pipe, so the crash is still under way as the block is left.
        reader, writer = os.pipe()
        faulthandler.enable(writer)

        def deep(depth):
            deep(depth - 1) if depth else _crash("null")

        deep.__code__ = deep.__code__.replace(co_name="x" * 400, co_filename="y" * 400)
        drain = subprocess.Popen(
            ["bash", "-c", "read go; sleep 0.3; cat <&$0", str(reader)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[reader],
        )
        threading.Thread(target=deep, args=[100]).start()
        os.read(reader, 1)
        drain.stdin.close()

    number, [finding] = crashed(action, tmp_path)
    assert (number, finding.op) == (signal.SIGSEGV, "Crashing")


@fresh
def test_a_crash_outside_an_op_blames_no_bystander(tmp_path):
    path = script(tmp_path, "import ctypes\n\nctypes.string_at(0)  # as it ran\n", "là bas.py")

    def action():
        threading.Thread(target=tf.queue.FIFOQueue(1, tf.float32).dequeue).start()
        runpy.run_path(str(path))

    _, [finding] = crashed(action, tmp_path / "out")
    assert (finding.op, finding.python.file, finding.python.line) == (None, str(path), 3)
    assert finding.python.text.endswith("# as it ran")
    # The recording has no copy of a file that ran no op.
    path.write_text("\n\nedited = True\n")
    assert dbg.open(tmp_path / "out").findings()[0].python.text is None


@fresh
def test_a_crash_quotes_the_script_as_it_ran(tmp_path):
    path = script(tmp_path, "import ctypes, tensorflow as tf\ntf.abs(1.0)\nctypes.string_at(0)\n")
    crashed(lambda: runpy.run_path(str(path)), tmp_path / "out")
    path.write_text("\n\nedited = True\n")
    assert dbg.open(tmp_path / "out").findings()[0].python.text == "ctypes.string_at(0)"


@fresh
@pytest.mark.parametrize("size", [0, 5000])
@pytest.mark.parametrize("name", ["table.bin", "events.bin"])
def test_a_truncated_file_only_stops_the_watch(name, size, tmp_path):
    heard = []
    signal.signal(signal.SIGBUS, lambda number, _: heard.append(number))
    os.dup2(os.open(tmp_path / "stderr", os.O_WRONLY | os.O_CREAT), 2)
    double = tf.function(lambda x: x * 2)
    with dbg.watch("full", out=tmp_path / "out"), dbg.watch() as other:
        faulthandler.enable(2)
        double(1.0)
        os.truncate(next(tmp_path.glob(f"out/*/{name}")), size)
        assert [float(tf.add(double(tf.constant(1.0)), float(i))) for i in range(300)] == [
            *range(2, 302)
        ]
    said = (tmp_path / "stderr").read_text()
    assert [line for line in said.splitlines() if "tfndbg" in line or "Fatal" in line] == [
        "tfndbg: the watch has stopped (its files were truncated); the program runs on"
    ]
    assert not heard
    assert [call.op for call in other.calls()].count("AddV2") == 300


def test_a_sanitizer_lists_each_input_once(tmp_path):
    planted = DATA / "planted.cc"
    flags = ["--out", tmp_path, "--debug", planted, "--sanitize", "address"]
    tfndbg("run", *flags, DATA / "plant.py", planted, "null", status=1)
    [finding] = report(tmp_path)["findings"]
    assert [each["name"] for each in finding["inputs"]] == ["values"]


@fresh
def test_a_short_soak():
    results, failures = runpy.run_path(str(ROOT / "benchmarks/soak_crashes.py"))["soak"](20, 0)
    assert failures == []
    assert any(result.endswith(": crash") for result in results)
