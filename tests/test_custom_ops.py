"""A user's own op, of several files."""

import pytest
import tensorflow as tf
from commands import refusal, run, script, swapped_calls, tfndbg

import tfnative_dbg as dbg
from tfnative_dbg.environment import compiler
from tfnative_dbg.environment.wheel import find_wheel

_OP = """
    #include "tensorflow/core/framework/op.h"
    #include "tensorflow/core/framework/op_kernel.h"
    int Answer();
    using namespace tensorflow;
    REGISTER_OP("TheAnswer").Output("answer: int32").SetIsStateful();
    struct TheAnswerOp : OpKernel {
      using OpKernel::OpKernel;
      void Compute(OpKernelContext* context) override { context->set_output(0, Tensor(Answer())); }
    };
    REGISTER_KERNEL_BUILDER(Name("TheAnswer").Device(DEVICE_CPU), TheAnswerOp);
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "my headers").mkdir()
    script(folder, _OP, "op.cc")
    script(folder, "#include <base.h>\nint Answer() { return kBase + EXTRA; }", "answer.cc")
    script(folder / "my headers", "constexpr int kBase = 40;", "base.h")
    return folder


@pytest.fixture(scope="module")
def own_build(project):
    """As its author builds it, with no help from us. It answers 40."""
    wheel = find_wheel()
    flags = ["-std=c++17", "-shared", "-fPIC", "-DNDEBUG", "-DEXTRA=0", "-fuse-ld=lld", "-w"]
    flags += [f"-I{wheel.include}", "-Imy headers", "-DEIGEN_MAX_ALIGN_BYTES=64"]
    flags += [*compiler.standard_library_flags()]
    files = ["op.cc", "answer.cc", wheel.libraries[0], "-o", "own.so"]
    run(*compiler.clang_command(), *flags, *files, cwd=project)
    return str(project / "own.so")


def _swap(project, extra=2):
    return dbg.swap(project / "*.cc", include=[project / "my headers"], copts=f"-DEXTRA={extra}")


@pytest.mark.fresh
def test_its_ops_are_attributes(project):
    ops = _swap(project)
    assert (ops.the_answer(), ops.TheAnswer(), tf.function(ops.the_answer)()) == (42, 42, 42)
    assert ops.calls == {"TheAnswer": 3}
    assert not hasattr(ops, "the_question")
    with pytest.warns(dbg.SwapWarning):
        assert _swap(project, extra=3).the_answer() == 43


@pytest.mark.fresh
def test_takes_over_from_a_build_that_was_loaded_before(project, own_build):
    own = tf.load_op_library(own_build)
    swap = _swap(project)
    assert (own.the_answer(), swap.the_answer()) == (42, 42)
    with pytest.warns(dbg.SwapWarning):
        swap.restore()
    assert own.the_answer() == 40


def test_under_run_it_takes_over_and_swap_returns_what_was_loaded(project, own_build, tmp_path):
    code = f"""
        import tensorflow as tf, tfnative_dbg as dbg
        own = tf.load_op_library({own_build!r})
        print(int(own.the_answer()), int(dbg.swap("op.cc").the_answer()))
    """
    options = [
        "--debug",
        "answer.cc",
        "--debug",
        "op.cc",
        "--include",
        "my headers",
        "--copt=-DEXTRA=2",
    ]
    ran = tfndbg("run", *options, "--out", tmp_path / "out", script(tmp_path, code), cwd=project)
    assert ran.stdout == "42 42\n"
    assert swapped_calls(tmp_path / "out") == {"TheAnswer": 2}


def test_what_is_missing_is_named(project):
    message = refusal("build", "answer.cc", cwd=project)
    assert "'base.h' file not found" in message and "--include" in message
    message = refusal("build", "op.cc", cwd=project)
    assert "undefined symbol: Answer()" in message and "--linkopt" in message
