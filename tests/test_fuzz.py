"""`tfndbg fuzz`, on planted bugs and on a stock kernel."""

import json
import shlex
import shutil
import signal
import sys
import tarfile

import numpy as np
import pytest
from commands import (
    BIN,
    DATA,
    as_printed,
    line_of,
    next_line,
    refusal,
    report,
    run,
    script,
    started,
    tfndbg,
)
from hypothesis import given
from hypothesis import strategies as st

FAULTY = DATA / "faulty.cc"


def _fuzz(op, out, runs, *flags, status=1, source=FAULTY):
    arguments = ["--debug", source] if source else []
    arguments += ["--seed", 1, "--runs", runs, "--out", out, *flags]
    tfndbg("fuzz", op, *arguments, status=status)
    return report(out)


def _line(finding):
    return (finding["stack"] or finding["sanitizer"]["frames"])[0]["line"]


@pytest.mark.parametrize(
    ("op", "runs", "message"),
    [
        ("UncheckedIndex", 500, "heap-buffer-overflow"),
        ("UncheckedRank", 100, "Check failed: NDIMS == dims()"),
        ("SizeOverflow", 50_000, "signed integer overflow"),
        ("BehindAttribute", 100_000, "heap-buffer-overflow"),
    ],
)
def test_a_planted_bug_and_its_mended_twin(op, runs, message, tmp_path):
    [found] = _fuzz(op, tmp_path / "faulty", runs)["findings"]
    assert found["message"].startswith(message)
    assert _line(found) == line_of(FAULTY, f"// {op}")
    assert found["fuzz"]["fails_alone"]
    assert found["inputs"][0]["values"] in ("0.0", "")

    mended = _fuzz(f"{op}Mended", tmp_path / "mended", runs, status=0)
    assert (mended["outcome"], mended["findings"]) == ("ok", [])
    assert mended["fuzz"]["inputs"] == runs and mended["fuzz"]["accepted"] > runs / 20
    assert (mended["fuzz"]["oversized"] > 0) == (op == "SizeOverflow")
    if op == "UncheckedIndex":
        assert found["inputs"][1]["values"] == "1"
    if op == "BehindAttribute":
        assert found["attributes"] == {"mode": "4711", "style": "b'backwards'"}


def test_from_fuzz_to_script_to_gdb(tmp_path):
    out = tmp_path / "a földer"
    [found] = _fuzz("ZeroDimension", out, 2000)["findings"]
    line = line_of(FAULTY, "// ZeroDimension")
    assert found["message"] == f"division by zero, in ZeroDimension at faulty.cc:{line}"
    assert found["fuzz"]["fails_on_stock"] and "SIGFPE" in found["fuzz"]["stock"]
    run(sys.executable, found["fuzz"]["script"], status=-signal.SIGFPE)

    words = [word for word in shlex.split(found["next"])[1:] if "--sanitize" not in word]
    shown = tfndbg(*words, "--batch", "--ex", "continue", "--ex", "print values").stdout
    assert f"faulty.cc:{line}" in shown.partition("SIGFPE")[2]
    assert "float32[0," in shown.partition("SIGFPE")[2]
    assert _fuzz("ZeroDimensionMended", tmp_path / "mended", 2000, status=0)["findings"] == []
    assert "holds the corpus of ZeroDimension" in refusal("fuzz", "Log", "--out", out)


def test_an_op_in_a_namespace_and_its_dtypes(tmp_path):
    out = tmp_path / "a földer"
    healthy = _fuzz("Acme>Typed", out, 2000, "--dtypes", "float32,int64", status=0)
    assert healthy["fuzz"]["accepted"] == 2000
    [found] = _fuzz("Acme>Typed", out, 50, "--dtypes", "float64")["findings"]
    assert found["fuzz"]["fails_on_stock"] and "SIGABRT" in found["fuzz"]["stock"]
    shown = as_printed(found["next"], tmp_path, "continue\nbacktrace\n")
    assert "Acme>Typed, node Acme>Typed" in shown
    assert f"faulty.cc:{line_of(FAULTY, '// Acme>Typed')}" in shown.partition("SIGABRT")[2]
    advice = next_line(refusal("replay", found["fuzz"]["folder"]))
    assert "SIGABRT in Acme>Typed" in as_printed(advice, tmp_path, status=128 + signal.SIGABRT)
    for dtypes, reason in (("int8", "no CPU kernel of Acme>Typed for int8"), ("x", "not a list")):
        assert reason in refusal(
            "fuzz", "Acme>Typed", "--debug", FAULTY, "--dtypes", dtypes, cwd=tmp_path
        )


@pytest.mark.fresh
@pytest.mark.parametrize(
    ("code", "reached"),
    [
        ("tf.raw_ops.Cholesky(input=[1.0])", True),
        ("tf.raw_ops.Cholesky(input=[True])", False),
        ("tf.raw_ops.Cholesky(input=tf.fill([-1], 1.0))", False),
        ("tf.raw_ops.Acme>Cholesky(input=[[1.0]])", False),
    ],
)
def test_a_script_that_fails_by_itself_says_nothing_of_the_kernel(code, reached, tmp_path):
    from tfnative_dbg.fuzz import stock

    file = script(tmp_path, f"import tensorflow as tf\n{code}")
    fails, what = stock.verdict(file, "Cholesky", "", 600)
    assert fails is (False if reached else None)
    assert what.startswith("does not crash, and raises Invalid" if reached else "was not tried")


def test_goes_on_past_each_kind_of_failure(tmp_path):
    summary = _fuzz("ManyFaults", tmp_path, 20_000, "--timeout", 0.3, "--jobs", 2)
    kinds = {"signal": "crash", "check": "crash", "timeout": "hang"}
    assert {each["fuzz"]["failure"]: each["kind"] for each in summary["findings"]} == kinds
    assert len(summary["findings"]) == 3 and summary["fuzz"]["inputs"] == 20_000
    for each in summary["findings"]:
        assert _line(each) == line_of(FAULTY, f"// {each['fuzz']['failure']}")
        assert each["fuzz"]["fails_on_stock"]


def test_an_async_kernel(tmp_path):
    [found] = _fuzz("Late", tmp_path, 3000)["findings"]
    assert _line(found) == line_of(FAULTY, "// Late")
    assert [each["shape"] for each in found["inputs"]] == [[7], []]


def test_a_recording_seeds_the_corpus(tmp_path):
    blind = _fuzz("NeedsSeed", tmp_path / "out", 2000, status=0)
    assert "it accepted no input" in blind["not_inspected"][0]
    text = f"""
        import tensorflow as tf, tfnative_dbg as dbg
        dbg.swap({str(FAULTY)!r}).needs_seed(tf.ones([100, 784]), [321 * 321, 654321])
    """
    tfndbg("run", "--out", "plain", script(tmp_path, text, "my job.py"), cwd=tmp_path)
    flags = ["--debug", FAULTY, "--seed-from", "plain"]
    as_printed(next_line(refusal("fuzz", "NeedsSeed", *flags, cwd=tmp_path)), tmp_path)
    seeded = _fuzz(
        "NeedsSeed", tmp_path / "out", 3000, "--seed-from", tmp_path / "tfndbg-runs/0001"
    )
    assert [_line(each) for each in seeded["findings"]] == [line_of(FAULTY, "// NeedsSeed")]


def test_a_stock_kernel_and_a_stored_corpus(tmp_path):
    with tarfile.open(DATA / "fuzz-format-1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    out = tmp_path / "SegmentSum"
    [stored] = report(out)["findings"]
    assert stored["message"].startswith("signed integer overflow: 2147483647 + 1")
    assert stored["inputs"][1]["values"] == "2147483647"

    summary = _fuzz("tf.math.segment_sum", out, 1, "--dtypes", "float32", source=None)
    [found] = summary["findings"]
    assert found["fuzz"]["folder"] == stored["fuzz"]["folder"]
    assert found["fuzz"]["fails_on_stock"] is False
    assert (
        "tf.raw_ops.SegmentSum("
        in (out / found["saved"]["folder"]).with_name("repro.py").read_text()
    )
    # With one new input, the coverage is the corpus's.
    [file] = summary["fuzz"]["coverage"]
    assert file["file"].endswith("segment_reduction_ops_impl.h")
    assert file["covered"] > 0.9 * file["lines"] > 50
    assert "segment ids are not increasing" in (out / "coverage.txt").read_text()

    # The guard cannot see that overflow, so it must not call it mended.
    [kept] = _fuzz("SegmentSum", out, 1, "--dtypes", "float32", "--sanitize=guard", source=None)[
        "findings"
    ]
    assert (kept["severity"], kept["message"]) == ("error", found["message"])

    # A finding whose input is now accepted stays, as a note.
    shutil.copy(next((out / "corpus").iterdir()), out / found["saved"]["folder"] / "../input")
    shutil.rmtree(out / "corpus")
    command = [BIN / "tfndbg", "fuzz", "SegmentSum", "--dtypes", "float32", "--out", out]
    [mended] = _fuzz("SegmentSum", out, 1, "--dtypes", "float32", source=None, status=0)["findings"]
    assert (mended["severity"], mended["fuzz"]["mended"]) == ("note", True)
    as_printed(mended["next"], tmp_path)
    assert report(out)["findings"] == []

    with started(*command, "--time", 600) as job:
        assert "a second" in job.stderr.readline()
        assert "another fuzzer is using" in refusal(*command[1:])
        job.send_signal(signal.SIGINT)
        assert "lines covered" in job.communicate()[0]
    assert json.loads((out / "recording.json").read_text())["fuzz"]["inputs"] > 1


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["WriteFile"], "by its name it touches files"),
        (["PyFunc"], "other processes, or Python"),
        (["CollectiveReduceV2"], "the network"),
        (["ResourceApplyAdam"], "its input var is a resource"),
        (["Log", "--debug", DATA], "data is no op library"),
        (["Log", "--debug", "missing.so"], "missing.so does not exist"),
        (["Mine", "--debug", FAULTY, "--sanitize", "guard"], "fuzzes a kernel as it is"),
        (["Cholesky", "--sanitize", "address"], "--source"),
        (["Lgo"], "did you mean Log"),
        (["Nothing", "--debug", FAULTY], "has no CPU kernel of Nothing"),
        (['a"b', "--debug", FAULTY], "is not the name of an op"),
    ],
)
def test_refusals(arguments, reason, tmp_path):
    assert reason in refusal("fuzz", *arguments, cwd=tmp_path)
    assert not any(tmp_path.iterdir())


def test_a_source_that_touches_files_is_refused(tmp_path):
    source = script(tmp_path, '// fork()\nvoid f() { stream.open("a"); fopen("a", "w"); }', "op.cc")
    assert "op.cc uses fopen" in refusal("fuzz", "Mine", "--debug", source, cwd=tmp_path)


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(0, 4)), max_size=4), st.booleans())
def test_a_cut_is_numpys_slice(sizes, from_end):
    from tfnative_dbg.fuzz.calls import Input

    shape, kept = [old for old, _ in sizes], [min(pair) for pair in sizes]
    array = np.arange(np.prod(shape), dtype="int32").reshape(shape)
    cut = Input(3, tuple(shape), tuple(each.tobytes() for each in array.flat)).cut(kept, from_end)
    parts = (
        slice(old - new, old) if from_end else slice(new)
        for old, new in zip(shape, kept, strict=True)
    )
    assert b"".join(cut.elements) == array[tuple(parts)].tobytes()
    assert Input.of(cut.proto()) == cut
