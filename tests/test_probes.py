"""Probes in running kernels."""

import re
import signal

import pytest
from commands import DATA, line_of, refusal, script, tfndbg, unary_op_line

import tfnative_dbg as dbg

PROBED = DATA / "probed.cc"
MATRIX = (
    "float32[2,2] (1 NaN, 1 negative, 1 zero, 1 positive; -1 .. 2.5; mean 0.5) [-1, 0, 2.5, nan]"
)
SHOWN = {
    "input": MATRIX,
    "&input": MATRIX,
    "matrix": MATRIX,
    "context->input(1)": "string[2] [a\\nb, é\\x1b]",
    "input.shape()": "[2,2]",
    "matrix.dimensions()": "[2, 2]",
    "bytes": "[1, 2, 3, 4, 5, 6, 7, 8, ... 9 in all]",
    "span": "[1, 2]",
    "status": "INVALID_ARGUMENT: no",
    "maybe": "0.1",
    "missing": "null",
    "name()": "subject",
    "Eigen::half(1.5f)": "1.5",
    "std::pair<int, bool>{1, true}": "(1, true)",
    '"}"': "}",
}


def _at(marker, text):
    return f"probed.cc:{line_of(PROBED, f'// {marker}')}={text}"


@pytest.fixture(scope="module")
def probed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probed")
    probes = [
        _at("types", "|".join(f"{{{expression}}}" for expression in SHOWN)),
        _at("types", '100% "é" \\ {{braces}}'),
        _at("constant", "twice {n}"),
        _at("odd", "odd {i} {if i > 1} {first 2}"),
        _at("even", "even {i} {every 2}"),
        _at("macro", "never reached"),
        _at("threads", "thread {t} {std::string(200, 'a' + t)}"),
    ]
    code = f"""
        import tensorflow as tf, tfnative_dbg as dbg
        ops = dbg.swap({str(PROBED)!r})
        call = tf.function(lambda x, words: ops.probed(x, words, name="subject"))
        values = tf.constant([[-1, 0], [2.5, float("nan")]])
        print(int(call(values, tf.constant(["a\\nb", "é\\x1b"]))))
    """
    before = PROBED.read_bytes()
    options = [word for probe in probes for word in ("--printf", probe)]
    ran = tfndbg("run", "--debug", PROBED, *options, "--out", folder / "out", script(folder, code))
    assert PROBED.read_bytes() == before
    return ran, dbg.open(folder / "out").probes()


def _texts(probes, start):
    return [text for text in probes["text"] if text.startswith(start)]


def test_values_print_well(probed):
    _, probes = probed
    assert probes[0].text.split("|") == list(SHOWN.values())
    assert probes[1].text == '100% "é" \\ {braces}'
    assert (probes[0].file, probes[0].line) == ("probed.cc", line_of(PROBED, "// types"))
    assert (probes[0].node, probes[0].op, probes[0].step) == ("subject", "Probed", 1)


def test_the_program_means_what_it_did(probed):
    ran, probes = probed
    assert ran.stdout == f"{2 * (2 + 25 - 5 + 1000)}\n"
    assert _texts(probes, "twice") == ["twice 1022"]
    assert _texts(probes, "never") == []
    assert re.search(rf"probed.cc:{line_of(PROBED, '// macro')} +no line recorded", ran.stderr)


def test_conditions_and_limits(probed):
    _, probes = probed
    assert _texts(probes, "odd") == ["odd 3", "odd 5"]
    assert _texts(probes, "even") == ["even 0", "even 4", "even 8"]


def test_the_public_header(probed):
    _, probes = probed
    by_hand = ["hand first 0", "hand every 0", "hand if 3", "hand every 4", "hand {plain}"]
    assert _texts(probes, "hand") == by_hand
    assert _texts(probes, "input =") == [f"input = {MATRIX}"]


def test_threads_lines_never_mix(probed):
    ran, probes = probed
    whole = re.findall(r"(?m)^\[probed.cc:\d+ thread \d+\] thread \d ([a-d])\1{199}$", ran.stderr)
    assert sorted(whole) == sorted("abcd" * 200)
    assert len(_texts(probes, "thread")) == 800
    assert len({row.thread for row in probes if row.text.startswith("thread")}) == 4


def test_the_last_line_before_a_crash_is_kept(tmp_path):
    planted = DATA / "planted.cc"
    probe = f"planted.cc:{line_of(planted, '// abort')}=last words {{size}}"
    arguments = ["--debug", planted, "--printf", probe, "--out", tmp_path, DATA / "plant.py"]
    ran = tfndbg("run", *arguments, planted, "abort", status=128 + signal.SIGABRT)
    assert re.search(r" suspect step 1 thread \d+\] last words 4096", ran.stderr)
    assert list(dbg.open(tmp_path).probes()["text"]) == ["last words 4096"]


@pytest.mark.fresh
def test_a_probe_in_a_header_of_the_wheel():
    import tensorflow as tf

    dbg.swap("Log", printf=[f"cwise_ops_common.h:{unary_op_line()}=n={{inp.NumElements()}}"])
    with dbg.watch() as run:
        run.step()
        tf.math.log([1.0, 2.0])
    assert [(row.op, row.step, row.text) for row in run.probes()] == [("Log", 1, "n=2")]


def test_lines_stay_true_in_the_debugger(tmp_path):
    line = unary_op_line()
    probe = f"cwise_ops_common.h:{line}=n={{inp.NumElements()}}"
    code = script(tmp_path, "import tensorflow as tf; tf.math.log([1.0])")
    options = ["--printf", probe, "--break", f"cwise_ops_common.h:{line + 2}", "--batch"]
    ran = tfndbg("gdb", "--debug", "Log", *options, "--ex", "print out", code)
    assert "] n=1" in ran.stderr
    assert f"{line + 2}\t      OP_REQUIRES_OK(ctx, ctx->forward_input_or" in ran.stdout
    assert "$1 = (tensorflow::Tensor *) 0x0" in ran.stdout


def test_refusals():
    def refused(probe):
        return refusal("build", "--debug", PROBED, "--printf", probe)

    unknown = _at("types", "{matirx}")
    assert (
        f"the probe '{unknown}' does not compile: use of undeclared identifier 'matirx'"
        in refused(unknown)
    )
    assert "is in no code that was built" in refused(_at("left out", "x"))
    line = line_of(PROBED, "// even")
    assert f"use line {line - 2}, the nearest" in refused(f"probed.cc:{line - 1}=x")
    assert "other.cc is not among the files to build" in refused("other.cc:3=x")
    assert "never closed" in refused("probed.cc:3={x")
