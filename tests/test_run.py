"""`tfndbg run`, `report` and `gdb`."""

import asyncio
import json
import signal
import tarfile
from pathlib import Path

from commands import DATA, ROOT, refusal, report, run, script, swapped_calls, tfndbg, unary_op_line

from tfnative_dbg.environment.toolchain import GDB, Tool


def test_the_script_runs_as_it_would_alone(tmp_path):
    site = tmp_path / "site"
    site.mkdir()
    script(site, "import builtins; builtins.customized = True", "sitecustomize.py")
    text = """
        import json, sys
        print(json.dumps([sys.argv[1:], __name__, sys.path[0], customized]))
        sys.exit(3)
    """
    script(tmp_path, text, "träin_it.py")
    arguments = ["--debug", "a b", "--", "-m"]
    for start in (["träin_it.py"], ["-m", "träin_it"]):
        ran = tfndbg("run", *start, *arguments, cwd=tmp_path, status=3, PYTHONPATH=site)
        assert json.loads(ran.stdout) == [arguments, "__main__", str(tmp_path), True]
    summary = report(tmp_path / "tfndbg-runs/0002")
    assert summary["outcome"] == "error"
    assert summary["not_inspected"] == ["everything: no process of the run imported TensorFlow"]


def test_a_crash_leaves_its_records_and_counts(tmp_path):
    text = """
        import ctypes, os
        os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
        import tensorflow as tf
        tf.config.threading.set_inter_op_parallelism_threads(1)
        tf.nn.max_pool2d(tf.ones([1, 4, 4, 1]), 2, 2, "VALID")
        tf.math.log([1.0, 2.0]), tf.math.log([4.0])
        ctypes.string_at(0)
    """
    out = tmp_path / "a rün"
    options = ["--debug", "Log", "--watch", "full", "--out", out]
    ran = tfndbg("run", *options, script(tmp_path, text), status=128 + signal.SIGSEGV)
    assert "SIGSEGV outside any kernel" in ran.stderr
    assert report(out)["outcome"] == "crash"
    assert swapped_calls(out) == {"Log": 2}
    shown = tfndbg("report", out).stdout
    assert "[000000++++++]  0 .. 0.693" in shown
    assert " MaxPool " in shown and "_Mkl" not in shown


def test_an_uncaught_error_names_its_kernel(tmp_path):
    text = """
        import tensorflow as tf
        tf.function(lambda x, i: tf.gather(x, i, name="pick"))(tf.ones([2]), tf.constant([5]))
    """
    tfndbg("run", "--watch", "record", "--out", tmp_path / "out", script(tmp_path, text), status=1)
    [finding] = report(tmp_path / "out")["findings"]
    assert (finding["kind"], finding["op"], finding["node"]) == ("error", "GatherV2", "pick")


def test_the_readme_shows_what_the_example_prints(tmp_path):
    shown = tfndbg("run", "--out", tmp_path / "out", "examples/digits.py", cwd=ROOT)
    readme = (ROOT / "README.md").read_text()
    finding = shown.stderr[shown.stderr.index("NaN born") :].splitlines()
    assert all(line in readme for line in finding[:2]), shown.stderr
    assert shown.stdout.splitlines()[-1] in readme


def test_stop_on_nan_and_the_tables(tmp_path):
    text = """
        import tensorflow as tf
        tf.linalg.cholesky(-tf.eye(2))
        grow = tf.function(lambda x: x * 1e20, jit_compile=True)
        x = tf.ones([2])
        for _ in range(5):
            x = grow(x)
        print("not stopped")
    """
    out, code = tmp_path / "out", script(tmp_path, text)
    flags = ["--stop-on-nan", "--no-xla", "--allow", "script.py:3", "--vlog", "executor.cc=1"]
    ran = tfndbg("run", "--out", out, "--watch", "full", *flags, code, status=1)
    assert "NonFiniteError: infinity born in Mul (call 2 of <lambda>)" in ran.stderr
    # The tests' TF_CPP_MIN_LOG_LEVEL keeps messages off the terminal, but not out of the recording.
    assert ran.stdout == "" and "not successful" not in ran.stderr
    summary = report(out)
    assert (summary["outcome"], len(summary["findings"])) == ("nonfinite", 1)
    assert summary["findings"][0]["python"]["line"] == 4

    logs = tfndbg("report", out, "--logs").stdout
    assert "WARNING  cholesky_op.cc:" in logs and "executor.cc:" in logs
    assert "1e+20" in tfndbg("report", out, "--history", "Mul").stdout
    assert "script.py:4" in tfndbg("report", out, "--placements").stdout
    assert tfndbg("report", out, "--placements", "--csv").stdout.startswith("node,op,")
    assert json.loads(tfndbg("report", out, "--history", "mul", "--json").stdout)[1]["pos_inf"] == 2
    assert "only a table can be CSV" in refusal("report", out, "--csv")


def test_an_uncaught_placement_error_is_the_finding(tmp_path):
    tfndbg("run", "--out", tmp_path, DATA / "cases/placement_missing_gpu_error.py", status=1)
    summary = report(tmp_path)
    assert (summary["outcome"], [f["kind"] for f in summary["findings"]]) == (
        "error",
        ["placement"],
    )


def test_with_the_watch_off_calls_are_still_counted(tmp_path):
    code = script(tmp_path, "import tensorflow as tf; tf.math.log(-1.0)")
    tfndbg("run", "--debug", "Log", "--watch", "off", "--out", tmp_path / "out", code)
    assert swapped_calls(tmp_path / "out") == {"Log": 1}
    assert report(tmp_path / "out")["not_inspected"] == ["every kernel: the watch was off"]


def test_refusals(tmp_path):
    code = script(tmp_path, "print('ran')")
    assert "missing.py does not exist" in refusal("run", "missing.py")
    assert "no op named 'Lgo'" in refusal("run", "--debug", "Lgo", code)
    assert "choose from bfloat16" in refusal("run", "--debug", "Log", "--dtypes", "int8", code)
    assert "not possible at level record" in refusal("run", "--watch=record", "--stop-on-nan", code)
    assert "executor= is not a VLOG level" in refusal("run", "--vlog", "executor", code)
    assert "cannot record in" in refusal("run", "--out", code / "below", code)
    tfndbg("run", "--out", tmp_path / "out", code)
    assert "already holds a recording" in refusal("run", "--out", tmp_path / "out", code)
    assert "is not a recording" in refusal("report", tmp_path)


def test_gdb_stops_on_a_line_and_reads_a_local(tmp_path):
    code = script(tmp_path, "import tensorflow as tf; tf.math.log(tf.ones([3, 5]))")
    line = unary_op_line()
    stops = ["--break", "Log", "--break", f"cwise_ops_common.h:{line}"]
    commands = ["--ex", "continue", "--ex", "print inp.shape_.num_elements_"]
    shown = tfndbg("gdb", *stops, *commands, "--batch", code, cwd=tmp_path).stdout
    assert f"{line - 1}\t    const Tensor& inp = ctx->input(0);" in shown
    assert f"{line}\t    Tensor* out = nullptr;" in shown
    assert "$1 = 15" in shown


def test_debug_info_is_split_and_found_from_anywhere():
    library = tfndbg("build", "--debug", "Log").stdout.strip()
    shown = run(GDB.require(), "-batch", "-ex", "ptype tensorflow::Tensor", library, cwd="/")
    assert "tensorflow::TensorBuffer *buf_;" in shown.stdout
    assert Path(f"{library}.dwp").stat().st_size > Path(library).stat().st_size / 2


def test_a_tool_is_installed_from_inside_a_running_loop(tmp_path, monkeypatch):
    """As in a notebook, where the first watch installs the compiler."""
    index = {"name": "tiny", "version": "1", "build": "0", "build_number": 0, "subdir": "noarch"}
    paths = {"paths_version": 1, "paths": [{"_path": "bin/tiny", "path_type": "hardlink"}]}
    files = {"info/index.json": index, "info/paths.json": paths, "bin/tiny": "installed"}
    (channel := tmp_path / "channel/noarch").mkdir(parents=True)
    with tarfile.open(channel / "tiny-1-0.tar.bz2", "w:bz2") as package:
        for name, content in files.items():
            package.add(script(tmp_path, json.dumps(content), "member"), name)
    script(channel, json.dumps({"packages": {"tiny-1-0.tar.bz2": index}}), "repodata.json")
    monkeypatch.setenv("TFNDBG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TFNDBG_CHANNEL", channel.parent.as_uri())
    monkeypatch.delenv("TFNDBG_OFFLINE", raising=False)

    async def cell():
        return Tool("tiny", "TFNDBG_TINY", "bin/tiny", ("tiny",)).require()

    assert asyncio.run(cell()).read_text() == '"installed"'
