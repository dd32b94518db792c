"""Kernels from a source tree. The tree is a small one of our own."""

import contextlib
import io
import json
import os
import shutil
import uuid

import pytest
import tensorflow as tf
from commands import DATA, refusal, run, tfndbg

import tfnative_dbg as dbg
from tfnative_dbg.kernels.choice import Choice
from tfnative_dbg.sources import clone

TREE = DATA / "tree"
KERNELS = "tensorflow/core/kernels"


@pytest.fixture
def tree(tmp_path):
    return shutil.copytree(TREE, tmp_path / "tensör flow")


def _edit(file, old, new):
    file.write_bytes(file.read_bytes().replace(old, new))


def _sources(*names, **options):
    [target] = Choice(names, **options).targets()
    return [os.path.basename(unit.source) for unit in target.units]


@pytest.mark.fresh
def test_an_op_with_its_neighbours_and_only_the_chosen_dtypes():
    swap = dbg.swap("L2Loss", source=TREE)
    assert tf.nn.l2_loss([3.0, 4.0]) == 200.5
    assert tf.nn.l2_loss(tf.constant([3, 4], tf.float16)) == 12.5
    assert swap.calls == {"L2Loss": 1}


@pytest.mark.fresh
def test_edits_are_picked_up_in_files_as_users_save_them(tree):
    for file in (tree / KERNELS).glob("l2loss*"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    os.environ["TFNDBG_SOURCE"] = str(tree)
    dbg.swap("L2Loss")
    assert tf.nn.l2_loss([3.0, 4.0]) == 200.5
    _edit(tree / KERNELS / "l2loss_functor.h", b"0.5", b"0.25")
    with pytest.warns(dbg.SwapWarning):
        dbg.swap("L2Loss", printf="l2loss_op_impl.cc:5={value}")
    with dbg.watch() as watched:
        assert tf.nn.l2_loss([3.0, 4.0]) == 200.25
    assert list(watched.probes()["text"]) == ["2"]


@pytest.mark.fresh
def test_the_onednn_kernel_is_rebuilt_and_onednn_stays_on():
    with contextlib.redirect_stderr(io.StringIO()) as said:
        swap = dbg.swap("Softmax", source=TREE)
    assert tf.raw_ops.Softmax(logits=[[1.0]]) == 3
    assert swap.calls == {"Softmax": 1, "Einsum": 0}
    assert "oneDNN" not in said.getvalue()


def test_files_by_glob():
    assert _sources("*softmax*.cc", source=str(TREE)) == ["mkl_softmax_op.cc", "softmax_op.cc"]
    assert _sources(f"{TREE}/{KERNELS}/l2*_op.cc") == ["l2loss_op.cc", "l2loss_op_impl.cc"]


def test_what_is_missing_is_named(tmp_path):
    message = refusal("build", "--debug", "Bincount")
    assert "bincount_op.cc from the source of TensorFlow 2.21.0" in message
    assert message.endswith("next: tfndbg build --source upstream --debug Bincount\n")
    message = refusal("run", "--debug", "bincount_op.cc", __file__, "a b")
    assert message.endswith(f"run --source upstream --debug bincount_op.cc {__file__} 'a b'\n")
    assert "has no bincount_op.cc" in refusal("build", "Bincount", "--source", TREE)
    assert f"has no {KERNELS}" in refusal("build", "Bincount", "--source", tmp_path)
    assert "no C++ file here or in" in refusal("build", "nothing*.cc", "--source", TREE)


def test_another_release_is_named_in_the_warning_and_as_the_likely_cause(tree):
    _edit(tree / "tensorflow/tf_version.bzl", b"2.21.0", b"2.15.1")
    _edit(tree / KERNELS / "l2loss_op_impl.cc", b"100 * value", b"Removed(value) + Gone()")
    message = refusal("build", "--debug", "l2loss_op_impl.cc", "--source", tree)
    assert "is TensorFlow 2.15.1, but the wheel is 2.21.0" in message
    assert "l2loss_op_impl.cc:5:10: error: use of undeclared identifier 'Removed'" in message
    assert "identifier 'Gone'" not in message
    assert "likely cause: the source is TensorFlow 2.15.1" in message


def test_a_git_url_gives_the_wheels_release_shallow_sparse_and_cached(tree, capsys):
    def git(*arguments, cwd=tree):
        author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
        return run("git", *author, *arguments, cwd=cwd).stdout.strip()

    def commit():
        git("add", ".")
        git("commit", "--allow-empty", "-m", str(uuid.uuid4()))

    git("init")
    commit()
    assert "could not fetch v2.21.0" in refusal("build", "L2Loss", "--source", tree.as_uri())
    (tree / "tensorflow/python").mkdir()
    (tree / "tensorflow/python/unneeded.py").touch()
    commit()
    git("tag", "v2.21.0")
    released = git("rev-parse", "HEAD")
    _edit(tree / KERNELS / "l2loss_functor.h", b"0.5", b"later")
    commit()

    root = clone.cloned(tree.as_uri()).root
    try:
        warning = capsys.readouterr().err
        assert released[:11] in warning and tf.version.GIT_VERSION in warning
        assert "0.5" in (root / KERNELS / "l2loss_functor.h").read_text()
        assert not (root / "tensorflow/python").exists()
        assert git("rev-list", "--count", "HEAD", cwd=root) == "1"
        url = tree.as_uri()
        shutil.rmtree(tree)
        assert _sources("L2Loss", source=url) == ["l2loss_op.cc", "l2loss_op_impl.cc"]
    finally:
        shutil.rmtree(root.parent)


def test_compile_commands_are_merged_and_work(tmp_path):
    other = {"directory": "/", "file": "/other.cc", "arguments": ["cc"]}
    (tmp_path / "compile_commands.json").write_text(json.dumps([other]))
    tfndbg("build", "L2Loss", "--source", TREE, cwd=tmp_path)
    kept, main, neighbour = json.loads((tmp_path / "compile_commands.json").read_text())
    assert (kept, main["file"]) == (other, f"{TREE}/{KERNELS}/l2loss_op.cc")
    checked = run(*neighbour["arguments"], "-fsyntax-only", "-H", cwd=neighbour["directory"])
    assert "l2loss_functor.h" in checked.stderr
