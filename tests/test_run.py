"""`tfndbg run`, `report` and `gdb`."""

import json
import signal
from pathlib import Path

from commands import refusal, report, run, script, swapped_calls, tfndbg, unary_op_line

from tfnative_dbg.environment.toolchain import GDB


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
    assert "Segmentation fault" in ran.stderr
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
