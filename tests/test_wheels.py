"""The core of the product on each supported wheel, and on the oldest and newest Python."""

import pytest
from commands import BIN, DATA, ROOT, report, run, stop_cached_bazel

import tfnative_dbg as dbg
from tfnative_dbg.environment import settings
from tfnative_dbg.environment.toolchain import Tool

# The oldest wheel runs on the oldest Python that we support, and the newest on the newest.
_PYTHONS = {"tensorflow-cpu==2.18.1": "3.10", "tensorflow==2.22.0": "3.13"}
# The wheels leave these open-ended, and TensorFlow 2.22 fails to import with NumPy 2.6.
_BOUNDS = ("numpy<2.6", "keras<3.17")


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
    tests = [ROOT / f"tests/test_{name}.py" for name in ("crashes", "crash_handler", "profiler")]
    tests.append(f"{ROOT}/tests/test_reruns.py::test_a_rerun_that_raises_is_the_finding")
    # Those that are left out need further builds, and depend on neither the wheel nor Python.
    chosen = ["-k", "not replay and not soak and not sanitizer and not script_makes"]
    options = ["-p", "no:cacheprovider", "--basetemp", tmp_path / "inner"]
    run(_environment_with(wheel) / "python", "-m", "pytest", *tests, *chosen, *options)


@pytest.mark.parametrize("wheel", [None, *_PYTHONS])
def test_swap_and_watch(wheel, tmp_path):
    tfndbg = (_environment_with(wheel) if wheel else BIN) / "tfndbg"
    out = tmp_path / "out"

    ran = run(tfndbg, "run", "--debug", "Log", "--watch", "full", "--out", out, DATA / "core.py")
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
