"""Real gdb and real lldb: launch, replay, attach and core."""

import json
import math
import os
import re
import signal
import struct
import sys

import numpy as np
import pytest
from commands import BIN, DATA, ROOT, line_of, refusal, report, run, script, started, tfndbg
from hypothesis import given
from hypothesis import strategies as st

from tfnative_dbg.debuggers.breakpoints import entries
from tfnative_dbg.debuggers.inside.tensors import Tensor
from tfnative_dbg.environment.toolchain import GDB, LLDB

PLANTED = DATA / "planted.cc"
both = pytest.mark.parametrize("debugger", ["gdb", "lldb"])


def _batch(debugger, *arguments, commands, **options):
    flags = [word for command in commands for word in ("--ex", command)]
    return tfndbg(debugger, "--batch", *flags, *arguments, **options).stdout


@pytest.fixture(scope="module")
def crash(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a cräsh")
    text = f"""
        import tensorflow as tf, tfnative_dbg as dbg
        ops = dbg.swap({str(PLANTED)!r})
        step = tf.function(lambda x: ops.planted(tf.cumsum(x), bug="null"))
        step(tf.reshape(tf.range(12.0), [3, 4]))
    """
    tfndbg("run", "--out", folder, script(folder, text), status=128 + signal.SIGSEGV)
    return folder


@both
def test_from_a_crash_to_the_kernel_and_its_printers(debugger, crash, tmp_path):
    show = "print" if debugger == "gdb" else "frame variable"
    names = (
        "input",
        "map",
        "shape",
        "small",
        "large",
        "fine",
        "refused",
        "huge",
        "corrupt",
        "*context",
    )
    commands = ["continue", *(f"{show} {name}" for name in names)]
    commands += ["tf health in0", "tf slice map [1:, -1]", f"tf save input '{tmp_path}/a b.npy'"]
    commands += [f"{'print' if debugger == 'gdb' else 'target variable'} held"]
    commands += ["tf slice held.columns [1]"]
    flags = ["--replay", crash, "--debug", PLANTED, "--debug", DATA / "containers.cc"]
    shown = _batch(debugger, *flags, commands=commands)

    at_compute, at_crash = shown.split("SIGSEGV", 1)
    assert f"planted.cc:{line_of(PLANTED, 'context->input(0)')}" in at_compute
    values = "float32[3,4] [0, 1, 2, 3, 4, 6, ...] (1 zero, 11 positive; 0 .. 21, mean 8.333)"
    assert f"Planted, node Planted\n  in0: {values}" in at_compute
    assert at_crash.count(values) >= 3
    for text in (
        "[3, 4]",
        r"'\xc3\xa9'",
        "xx'... (300 bytes)",
        "OK",
        "INVALID_ARGUMENT: 'too wide'",
    ):
        assert text in at_crash
    assert "float16[70000,2,1,1,1] [" in at_crash and "<cannot be read: its shape" in at_crash
    assert "float32[3,4]: 1 zero, 11 positive" in at_crash and "[10, 21]" in at_crash
    assert (np.load(tmp_path / "a b.npy") == np.arange(12).reshape(3, 4).cumsum(0)).all()
    _check_containers(at_crash)


def _check_containers(shown):
    """Each debugger has its own punctuation, so this compares only the values."""
    held = shown[shown.index("vector = ") :]
    held = re.sub(r"(?m)^ +\[\d+\] = |size=\d+|(length|capacity) \d+", "", held)
    expected = {
        "vector": "11 12",
        "text": "a string of more than 15 bytes",
        "ordered": "left 21",
        "unordered": "22 23",
        "inlined": "31 32",
        "spilled": "33 34 35",
        "fixed": "36 37",
        "span": "2 3",
        "flat": "right 42",
        "tiny": "43 44",
        "none": "",
        "erased": "41",
        "nodes": "45 46 47 48",
    }
    _, *pieces = re.split(rf"\b({'|'.join(expected)}|columns) = ", held)
    printed = dict(zip(pieces[::2], pieces[1::2], strict=True))
    for name, values in expected.items():
        found = ["".join(each) for each in re.findall(r'"(.*?)"|\b(\d+)\b', printed[name])]
        assert " ".join(sorted(found) if name == "nodes" else found) == values, printed[name]
    for text in (
        "columns = float32[2,3] [1, 3, 5, 2, 4, 6]",
        "rows = float32[2,3] [1, 2, 3, 4, 5, 6]",
        "odd = float32[3,1] [1, 3, 5]",
        "pool = Pool[T=DT_HALF, b=true, empty=[], f=0.25, func=body, i=-7, ints=[1, -2, 3], "
        'one=[1.5], rank=<unknown>, s="SAME", shape=[4,?], texts=["Relu"]](x, ^y) on /CPU:0',
        "\n[2, 4, 6]\n",
    ):
        assert text in shown


@both
def test_stops_in_a_stock_function_at_a_node_and_at_a_birth(debugger, tmp_path):
    text = """
        import tensorflow as tf
        def step(x):
            return tf.math.log(tf.cumsum(x, name="running_total"))
        tf.function(step)(tf.constant([1.0, -1.0]))
    """
    commands = ["continue", "tf op", "tf pystack", "continue", "tf op"]
    flags = ["--break", "DeviceFactory::AddDevices", "--break-node", "running*", "--break-nan"]
    shown = _batch(debugger, *flags, script(tmp_path, text), commands=commands)
    assert shown.index("tensorflow::DeviceFactory::AddDevices") < shown.index("Cumsum, node")
    assert "Cumsum, node running_total\n  in0: float32[2] [1, -1]" in shown
    assert 'script.py", line 5, in <module>' in shown
    assert "Log, node Log\n" in shown and "out0: float32[2] [0, -inf]" in shown


def test_finding_a_function_by_name():
    def found(name):
        return [each["function"] for each in entries(name, [])]

    assert found("Placer::Run") == found("tensorflow::Placer::Run()")
    assert set(found("Placer::Run")) == {"tensorflow::Placer::Run"}
    assert set(found("Placer::~Placer")) == {"tensorflow::Placer::~Placer"}
    assert len(found("MklFusedMatMulOp::Compute")) > 1
    assert found("::TFE_Execute") == ["TFE_Execute"]
    assert "has a function lacer::Run" in refusal("gdb", "--break", "lacer::Run", __file__)
    assert "cannot stop at op.cc:x" in refusal("gdb", "--break", "op.cc:x", __file__)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Waits inside a stock kernel, with no watch, for a line that it then prints."""
    text = """
        import sys, tensorflow as tf
        def wait(x):
            print("waiting", flush=True)
            return sys.stdin.readline()
        step = tf.function(lambda x: tf.numpy_function(wait, [x], tf.string))
        while True:
            print(step(tf.constant([1.5, 2.5])), flush=True)
    """
    with started(sys.executable, script(tmp_path_factory.mktemp("job"), text)) as process:
        assert process.stdout.readline() == "waiting\n"
        yield process


@both
def test_attach_and_leave_it_running(debugger, job):
    shown = _batch(debugger, "--pid", job.pid, commands=["tf op", "tf pystack"])
    assert "PyFunc, node PyFunc\n  in0: float32[2] [1.5, 2.5]" in shown
    assert "line 5, in wait" in shown
    print(debugger, file=job.stdin, flush=True)
    assert debugger in job.stdout.readline()
    assert job.stdout.readline() == "waiting\n"


def test_a_refused_attach_says_why(job):
    assert "there is no process 4194304" in refusal("gdb", "--pid", 4194304)
    as_nobody = run("unshare", "--user", BIN / "tfndbg", "lldb", "--pid", job.pid, status=2)
    assert "no permission" in as_nobody.stderr and "ptrace_scope=0" in as_nobody.stderr


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    """Of a job with no watch, whose faulthandler raises the signal again from a stack of its own.

    gdb writes it, since the system may send its own cores elsewhere.
    """
    file = tmp_path_factory.mktemp("core") / "cöre"
    commands = ["set auto-solib-add off", "run", "continue", f"gcore {file}"]
    job = [sys.executable, "-X", "faulthandler", DATA / "cases/crash_ragged_to_tensor.py"]
    run(GDB.require(), "-batch", *(w for each in commands for w in ("-ex", each)), "--args", *job)
    yield file
    file.unlink()


@both
def test_a_core(debugger, core):
    shown = _batch(debugger, "--core", core, commands=["tf op", "tf slice in3 [::2]", "tf pystack"])
    assert "RaggedTensorToTensor, node RaggedToTensor/RaggedTensorToTensor" in shown
    assert "in3: int64[3] [0, 2, 5]" in shown and "[0, 5]" in shown
    assert 'crash_ragged_to_tensor.py", line 13' in shown


def test_report_and_replay_of_a_core(core, tmp_path):
    [read] = json.loads(tfndbg("report", core, "--json", cwd=tmp_path).stdout)["findings"]
    assert (read["message"], read["python"]["line"]) == ("SIGSEGV in RaggedTensorToTensor", 13)
    assert "SetOutput" in read["stack"][1]["function"]
    assert read["next"] == "tfndbg gdb --replay tfndbg-runs/0001"

    tfndbg("replay", core, "--out", "again", cwd=tmp_path, status=128 + signal.SIGSEGV)
    [watched] = report(tmp_path / "again")["findings"]
    assert read["attributes"] == watched["attributes"]
    assert read["kernel"]["file"] == watched["kernel"]["file"]
    for ours, theirs in zip(read["inputs"], watched["inputs"], strict=True):
        assert (ours["dtype"], ours["shape"]) == (theirs["dtype"], theirs["shape"])
        assert ours["health"] == pytest.approx(theirs["health"])


def test_a_file_that_is_no_core(core, tmp_path):
    with core.open("rb") as file:
        (tmp_path / "cut").write_bytes(file.read(5000))
    (tmp_path / "empty").touch()
    for file in (tmp_path / "cut", tmp_path / "empty", sys.executable):
        assert "neither a recording nor a whole core" in refusal("report", file, cwd=tmp_path)
    assert not (tmp_path / "tfndbg-runs").exists()


@both
def test_a_debugger_that_the_user_starts(debugger, tmp_path):
    code = script(tmp_path, "import tensorflow as tf; tf.math.log(tf.ones([3, 5]))")
    plain = ROOT / f"scripts/tfndbg_{debugger}.py"
    if debugger == "gdb":
        command = [GDB.require(), "-batch", "-x", plain, "-ex", "tf break Log", "-ex", "run"]
        command += ["-ex", "tf op", "--args"]
    else:
        command = [
            LLDB.require(),
            "-b",
            "-o",
            f"command script import {plain}",
            "-o",
            "tf break Log",
        ]
        command += ["-o", "process launch", "-o", "tf op", "--"]
    shown = run(*command, sys.executable, code, TFNDBG_PYTHON=sys.executable).stdout
    assert "const Tensor& inp = ctx->input(0);" in shown and "in0: float32[3,5]" in shown


def test_launch_json_works_through_gdbs_machine_interface(tmp_path):
    code, file = (
        script(tmp_path, "import tensorflow as tf; tf.math.log(2.0)"),
        tmp_path / "launch.json",
    )
    tfndbg("gdb", "--break", "Log", "--launch-json", file, code)
    assert "File exists" in refusal("gdb", "--launch-json", file, code)
    [launch] = json.loads(file.read_text())["configurations"]
    with started(
        launch["miDebuggerPath"], "--interpreter=mi", "--args", launch["program"], *launch["args"]
    ) as gdb:
        print(
            *(each["text"] for each in launch["setupCommands"]),
            "-exec-run",
            sep="\n",
            file=gdb.stdin,
            flush=True,
        )
        stops = (line for line in gdb.stdout if line.startswith("*stopped") and "solib" not in line)
        assert "cwise_ops_common.h" in next(stops)


_BOUND = st.none() | st.integers(-5, 5)
_INDEX = st.integers(-2, 1) | st.builds(slice, _BOUND, _BOUND, st.sampled_from([None, 1, 2, -1]))


@given(st.lists(_INDEX, max_size=3))
def test_a_slice_is_numpys(indices):
    def spelled(index):
        bounds = [index.start, index.stop, index.step] if isinstance(index, slice) else [index]
        return ":".join("" if bound is None else str(bound) for bound in bounds)

    array = np.arange(24, dtype="int32").reshape(2, 3, 4)
    tensor = Tensor(lambda at, size: array.tobytes()[at - 8 :][:size], "int32", array.shape, 8)
    assert (
        json.loads(tensor.sliced(f"[{', '.join(map(spelled, indices))}]"))
        == array[tuple(indices)].tolist()
    )


def test_bad_slices_and_bfloat16():
    data = b"".join(struct.pack("<f", value)[2:] for value in (1.5, -math.inf, math.nan))
    tensor = Tensor(lambda at, size: data[at - 8 :][:size], "bfloat16", [3], 8)
    assert tensor.health() == "1 NaN, 1 -inf, 1 positive; 1.5 .. 1.5, mean 1.5"
    for text in ("[3]", "[0, 0]", f"[{os.system}]", "[::0]"):
        with pytest.raises(ValueError):
            tensor.sliced(text)
