"""The core of the product on each supported wheel."""

import sys

import pytest
from commands import BIN, DATA, ROOT, report, run, stop_cached_bazel

import tfnative_dbg as dbg
from tfnative_dbg.environment import settings


def _environment_with(wheel):
    folder = settings.cache_dir() / "test-environments" / wheel.replace("==", "-")
    run(BIN / "uv", "venv", "--allow-existing", "--python", sys.executable, folder)
    run(BIN / "uv", "pip", "install", "--python", folder / "bin/python", wheel, "--editable", ROOT)
    return folder / "bin"


@pytest.mark.parametrize("wheel", [None, "tensorflow-cpu==2.18.1", "tensorflow==2.22.0"])
def test_swap_and_watch(wheel, tmp_path):
    if wheel == "tensorflow-cpu==2.18.1" and sys.version_info >= (3, 13):
        pytest.skip("2.18 has no wheel for this Python")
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
