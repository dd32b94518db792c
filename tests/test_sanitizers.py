import re
import shutil

import pytest
from commands import (
    DATA,
    ROOT,
    as_printed,
    line_of,
    refusal,
    report,
    script,
    swapped_calls,
    tfndbg,
    tutorial_steps,
)
from hypothesis import given
from hypothesis import strategies as st

import tfnative_dbg as dbg
from tfnative_dbg.findings.crash.sanitizer import Frame, folded, own_frames

PLANTED = DATA / "planted.cc"


@pytest.mark.parametrize(
    ("bug", "sanitize", "error"),
    [
        ("overflow", "address,undefined", "heap-buffer-overflow"),
        ("freed", "address,undefined", "heap-use-after-free"),
        ("pool", "address,undefined", "heap-buffer-overflow"),
        ("signed", "address,undefined", "signed integer overflow"),
        ("signed", "undefined", "signed integer overflow"),
        ("index", "eigen", "Eigen check failed: index >= 0 && index < size()"),
    ],
)
def test_a_planted_bug_becomes_a_finding(tmp_path, bug, sanitize, error):
    options = ["--debug", PLANTED, "--sanitize", sanitize, "--out", tmp_path]
    ran = tfndbg("run", *options, DATA / "plant.py", PLANTED, bug, status=1)

    summary, line = report(tmp_path), line_of(PLANTED, f"// {bug}")
    [finding] = summary["findings"]
    assert (summary["outcome"], finding["op"], finding["node"]) == (
        "sanitizer",
        "Planted",
        "suspect",
    )
    assert [(tensor["name"], tensor["shape"]) for tensor in finding["inputs"]] == [
        ("values", [64, 64])
    ]
    details = finding["sanitizer"]
    assert details["error"].startswith(error)
    assert [(frame["file"], frame["line"]) for frame in details["frames"]] == [(str(PLANTED), line)]
    assert details["text"] in (tmp_path / details["log"]).read_text()
    assert f"in Planted at planted.cc:{line}" in ran.stderr
    if bug == "freed":
        assert f"freed at planted.cc:{line_of(PLANTED, '// freeing')}" in details["facts"]


def test_healthy_training_with_ten_sanitized_kernels(tmp_path):
    ops = [
        "Log",
        "Relu",
        "ReluGrad",
        "Sqrt",
        "Square",
        "Neg",
        "Reciprocal",
        "Sum",
        "Reshape",
        "Identity",
    ]
    options = [word for op in ops for word in ("--debug", op)]
    options += ["--sanitize", "address,undefined", "--dtypes", "float32", "--out", tmp_path]
    tfndbg("run", *options, ROOT / "examples/train.py")
    assert (report(tmp_path)["outcome"], report(tmp_path)["findings"]) == ("ok", [])
    assert {op for op, calls in swapped_calls(tmp_path).items() if calls} == set(ops)


def test_asan_cannot_join_a_running_process():
    with pytest.raises(dbg.Error, match="tfndbg run --sanitize address"):
        dbg.swap("Log", sanitize="address")


def test_says_when_nothing_was_sanitized(tmp_path):
    tfndbg("run", "--sanitize", "undefined", "--out", tmp_path / "out", script(tmp_path, ""))
    spot = "what --sanitize undefined finds: no kernel was rebuilt with it"
    assert spot in report(tmp_path / "out")["not_inspected"]


def test_an_unknown_sanitizer():
    assert "use address, undefined, eigen" in refusal("build", "Log", "--sanitize", "memory")


def test_tutorial(tmp_path):
    """Runs each command of the page, and looks for each line that the page says it prints."""
    shutil.copytree(ROOT / "examples/custom_op", tmp_path / "examples/custom_op")
    steps = [*tutorial_steps("tutorial.md")]
    assert len(steps) >= 4
    for command, patterns in steps:
        printed = as_printed(f"{command}; true", tmp_path)
        assert all(re.search(pattern, printed) for pattern in patterns), printed


_TYPES = st.recursive(
    st.sampled_from(["float", "long const", "Eigen::ThreadPoolDevice", "void (*)(int)"]),
    lambda inner: st.lists(inner, min_size=1).map(lambda types: f"Eigen::Op<{', '.join(types)}>"),
    max_leaves=6,
)


@given(_TYPES, _TYPES, st.sampled_from(["/a b/é.cc", "/src/(1)/k.h", "/home/misc/c++/op.cc"]))
def test_frames_lose_their_template_noise(argument, parameter, file):
    function = f"void tensorflow::functor::Sum<{argument}>::operator()({parameter}) const"
    stack = (
        f"    #0 0x1 in Eigen::f<{argument}>() /x/unsupported/Eigen/Tensor.h:1:2\n"
        f"    #1 0x2 in {function} {file}:7:3\n"
        "    #2 0x3  (/lib/libc.so.6+0x10)\n"
        "    #3 0x4 in std::thread::_M_run() /usr/include/c++/11/thread:9:1\n"
        "    #4 0x5 in start_thread ./nptl/pthread_create.c:442:8\n"
    )
    assert own_frames(stack) == [Frame("functor::Sum::operator", file, 7)]
    assert folded(f"(anonymous namespace)::Op<{argument}>::Compute(int)") == "Op::Compute"
