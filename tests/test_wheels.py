"""The core of the product on each supported wheel, and on the oldest and newest Python."""

from pathlib import Path

import pytest
from commands import BIN, DATA, ROOT, report, run, stop_cached_bazel

import tfnative_dbg as dbg
from tfnative_dbg.environment import settings
from tfnative_dbg.environment.toolchain import Tool

# The oldest wheel runs on the oldest Python that we support, and the newest on the newest.
_PYTHONS = {"tensorflow-cpu==2.18.1": "3.10", "tensorflow==2.22.0": "3.13"}
# The wheels leave these open-ended, and TensorFlow 2.22 fails to import with NumPy 2.6.
_BOUNDS = ("numpy<2.6", "keras<3.17")
# A test for each thing that a crash, the guard or a rerun needs of the wheel or of Python. Only
# one of our crashing ops is among them, since each costs a build.
_WHEEL_DEPENDENT = [
    # The thread pools' event collector, and the kernels in flight.
    ("crash_handler", "an_abort_inside_free[pool]"),
    # The layout of a NodeDef, and who calls shape functions and constructors.
    ("crash_handler", "a_crash_before_the_kernel_names_the_op"),
    # The unwinder of the wheel's libgcc.
    ("crash_handler", "the_callers_of_generated_code[kernel]"),
    # How CPython sets its signal handlers.
    ("crash_handler", "a_crash_after_signals_that_were_survived[1]"),
    ("crash_handler", "the_job_changes_its_handlers[-enable subprocess-1]"),
    # CPython's frames.
    ("crash_handler", "a_crash_outside_an_op_blames_no_bystander"),
    # The reference counts of tensors' buffers, and saved calls.
    ("crashes", "an_overwritten_input_needs_a_rerun"),
    # The vtable of the CPU's allocator.
    ("guard", "too_many_tensors_stay_within_the_mappings_and_are_said"),
    ("profiler", "a_watch_and_a_profile[watch profile work unprofile unwatch]"),
    ("profiler", "a_watch_and_a_profile[profile watch work unwatch unprofile]"),
    ("reruns", "a_rerun_that_raises_is_the_finding"),
]


def _environment_with(wheel):
    version = _PYTHONS[wheel]
    python = Tool(f"python{version}", "TFNDBG_TEST_PYTHON", "bin/python", (f"python {version}.*",))
    folder = settings.cache_dir() / "test-environments" / f"{wheel.replace('==', '-')}-{version}"
    run(BIN / "uv", "venv", "--allow-existing", "--python", python.require(), folder)
    packages = [wheel, *_BOUNDS, "pytest", "hypothesis", "--editable", ROOT]
    run(BIN / "uv", "pip", "install", "--python", folder / "bin/python", *packages)
    return folder / "bin"


@pytest.mark.parametrize("wheel", _PYTHONS)
def test_crashes_and_reruns(wheel, tmp_path):
    tests = [f"{ROOT}/tests/test_{file}.py::test_{name}" for file, name in _WHEEL_DEPENDENT]
    options = ["-p", "no:cacheprovider", "--basetemp", tmp_path / "inner"]
    run(_environment_with(wheel) / "python", "-m", "pytest", *tests, *options)


@pytest.mark.parametrize("wheel", [None, *_PYTHONS])
def test_swap_watch_and_fuzz(wheel, tmp_path):
    tfndbg = (_environment_with(wheel) if wheel else BIN) / "tfndbg"
    out = tmp_path / "out"

    ran = run(tfndbg, "run", "--debug", "Log", "--watch", "full", "--out", out, DATA / "core.py")
    run(tfndbg, "fuzz", "Log", "--dtypes", "float32", "--runs", 500, "--out", tmp_path / "fuzz")
    if wheel:
        stop_cached_bazel(tfndbg.with_name("python"))

    assert ran.stdout == "[0.0, -inf, nan, 0.0, 0.0, 0.0] {'Log': 7}\n"
    logs = [(r.count, r.function, r.step) for r in dbg.open(out).health() if r.op == "Log"]
    assert logs == [
        (1, None, 0),
        (2, "traced", 1),
        (2, "traced", 2),
        (3, None, 0),
        (4, "Session.run", 1),
        (5, None, 0),
        (6, None, 0),
    ]
    summary = report(out)
    assert summary["outcome"] == "nonfinite"
    assert [(swap["op"], swap["calls"]) for swap in summary["swapped"]] == [("Log", 7)]
    [finding] = summary["findings"]
    assert (finding["op"], finding["kernel"]["file"]) == ("Log", "cwise_op_log.cc")
    assert finding["inputs"][0]["health"]["negative"] == 1
    assert finding["outputs"][0]["health"]["nan"] == 1

    fuzzed = report(tmp_path / "fuzz")
    assert (fuzzed["outcome"], fuzzed["fuzz"]["inputs"]) == ("ok", 500)
    assert fuzzed["fuzz"]["accepted"] > 100
    covered = {Path(each["file"]).name: each["covered"] for each in fuzzed["fuzz"]["coverage"]}
    assert covered["cwise_ops_common.h"] > 5
