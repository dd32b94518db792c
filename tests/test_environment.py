"""What can go wrong around a build. Each fault gives one message, and leaves the cache usable."""

import os
import signal
import subprocess
import sys
import uuid

import pytest
from commands import BIN, ROOT, refusal, run, tfndbg

from tfnative_dbg.environment.wheel import find_wheel
from tfnative_dbg.watch import hooks


def _new_build():
    """Of an op that is quick to compile, with a flag that no cache has seen."""
    return [BIN / "tfndbg", "build", "--debug", "Rank", f"--copt=-DRUN_{uuid.uuid4().hex}"]


def _started(command):
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    for line in process.stderr:
        if "building Rank" in line:
            return process
    raise AssertionError("it never started to build")


def _without_site_packages(*arguments, path=()):
    code = "import sys; from tfnative_dbg.cli.main import main; sys.exit(main())"
    folders = os.pathsep.join(map(str, (ROOT, *path)))
    return run(sys.executable, "-S", "-c", code, *arguments, status=2, PYTHONPATH=folders).stderr


def test_no_tensorflow():
    message = _without_site_packages("build", "--debug", "Log")
    assert "TensorFlow is not installed" in message and "pip install tensorflow-cpu" in message


def test_a_wheel_without_headers(tmp_path):
    (tmp_path / "tensorflow").mkdir()
    for file in (*find_wheel().libraries, find_wheel().root / "__init__.py"):
        (tmp_path / "tensorflow" / file.name).symlink_to(file)
    assert "it has no include/" in _without_site_packages("which", "Log", path=[tmp_path])


def test_a_tensorflow_that_cannot_be_imported(tmp_path):
    """TensorFlow imports ml_dtypes, and we do not."""
    (tmp_path / "ml_dtypes.py").write_text("raise AttributeError('made for another NumPy')")
    said = "cannot be imported, even without tfndbg: AttributeError: made for another NumPy"
    assert said in tfndbg("doctor", status=1, PYTHONPATH=tmp_path).stdout

    # An empty cache has no self-test that passed earlier.
    variables = {"PYTHONPATH": tmp_path, "TFNDBG_CACHE": tmp_path / "cache"}
    code = "import sys; from tfnative_dbg.watch import hooks; hooks.run_self_test(sys.argv[1])"
    ran = run(sys.executable, "-c", code, hooks.built_module(), status=1, **variables)
    assert said in ran.stderr


def test_works_in_a_checkout_of_tensorflow(tmp_path):
    """Python would take that folder for the wheel, if our helpers let it."""
    (tmp_path / "tensorflow").mkdir()
    (tmp_path / "tensorflow/__init__.py").touch()
    shown = tfndbg("which", "Log", cwd=tmp_path, TFNDBG_CACHE=tmp_path / "cache").stdout
    assert "cwise_op_log.cc" in shown


def test_doctor():
    shown = tfndbg("doctor", "--install", "bazel", "clang").stdout
    assert "bazel 7.7.1" in shown and "clang version 18.1.8" in shown
    assert str(find_wheel()) in shown and "PROBLEM" not in shown
    shown = tfndbg("doctor", status=1, TFNDBG_GDB="/no/such/gdb").stdout
    assert "PROBLEM: TFNDBG_GDB=/no/such/gdb is not a program" in shown


def test_downloads_off_or_failing(tmp_path):
    cache = tmp_path / "cache"
    message = refusal("doctor", "--install", "gdb", TFNDBG_CACHE=cache, TFNDBG_OFFLINE=1)
    assert "TFNDBG_OFFLINE is set" in message
    channel = (tmp_path / "nothing").as_uri()
    message = refusal("doctor", "--install", "gdb", TFNDBG_CACHE=cache, TFNDBG_CHANNEL=channel)
    assert "could not download gdb" in message
    assert [path for path in (cache / "tools").iterdir() if path.suffix != ".lock"] == []


def test_a_full_disk(tmp_path):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode != 0:
        pytest.skip("a small disk cannot be mounted here")
    steps = """
        mount -t tmpfs -o size=200k none "$TFNDBG_CACHE"
        "$0" which Log || mount -o remount,size=50m "$TFNDBG_CACHE"
        "$0" which Log
    """
    ran = run("unshare", "-rm", "sh", "-ec", steps, BIN / "tfndbg", TFNDBG_CACHE=tmp_path)
    assert ran.stderr.startswith("tfndbg: no space is left for the cache")
    assert "cwise_op_log.cc" in ran.stdout


def test_ctrl_c_and_then_two_builds_at_once():
    command = _new_build()
    with _started(command) as interrupted:
        os.killpg(interrupted.pid, signal.SIGINT)
        # Python writes a line again if the signal comes while it is flushing that line.
        said = [line for line in interrupted.stderr if "building Rank" not in line]
        assert said == ["tfndbg: interrupted\n"]
        assert interrupted.wait() == 130

    with _started(command) as first:
        second = run(*command)
        assert first.stdout.read() == second.stdout
    assert first.returncode == 0
    assert "building Rank" not in second.stderr
    assert os.path.exists(second.stdout.strip())


def test_a_cached_build_starts_no_bazel():
    library = tfndbg("build", "Log").stdout
    assert tfndbg("build", "Log", TFNDBG_BAZEL="false").stdout == library


def test_a_failed_compile_shows_its_first_error():
    message = refusal("build", "--debug", "Rank", "--copt=-DRankOp=)")
    assert "the build failed" in message and "shape_ops.h" in message
    assert len(message.splitlines()) < 10
