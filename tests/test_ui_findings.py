"""Each kind of finding opens in the TensorBoard tab on its node and line."""

import signal
import sys

import libraries
import pytest
from browser import ask, opened, served
from commands import DATA, script, started, tfndbg
from playwright.sync_api import expect


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return tmp_path_factory.mktemp("findings")


@pytest.fixture(scope="module")
def board(runs):
    with served(runs) as (address, _):
        yield address


@pytest.fixture
def tab(browser, board):
    with opened(browser, board) as tab:
        yield tab


@pytest.fixture
def record(runs, tab):
    def run(path, *flags, status=0):
        tfndbg("run", *flags, "--out", runs / path.stem, path, status=status)
        tab.choose(f"/{path.stem}/")

    return run


def test_a_trend(record, tab):
    record(DATA / "cases/nan_keras_lr_divergence.py")
    expect(tab(".card")).to_contain_text("SGD with a learning rate of 0.0002")
    expect(tab(".card .plot canvas")).to_be_visible()
    tab.picture("trend")


def test_the_example_and_the_inside_of_a_compiled_step(record, tab):
    record(DATA / "cases/nan_xla_dropout.py")
    expect(tab(".source-line.current")).to_contain_text("culprit")
    expect(tab(".card")).to_contain_text("of the batch")
    tab.picture("rerun")
    tab.button("Look inside the step").click()
    expect(tab(".node", "birth")).to_contain_text("RealDiv")
    expect(tab(".source-line.current")).to_contain_text("culprit")
    expect(tab(".legend")).to_contain_text("zero")
    tab.picture("inside")


def test_a_comparison(record, tab):
    record(DATA / "cases/wrong_xla_int_mean.py", "--compare=xla")
    expect(tab(".source-line.current")).to_contain_text("culprit")
    expect(tab(".card")).to_contain_text("-447482748 against 1700000900")
    expect(tab(".tensor", "out with XLA")).to_be_visible()
    tab.picture("comparison")


def test_a_note_on_a_layer(record, tab):
    record(DATA / "cases/healthy_dead_layer.py", "--watch", "full")
    tab(".banner .headline").click()
    expect(tab(".source-line.current")).to_contain_text("culprit")
    expect(tab(".node.selected")).to_contain_text("dead")
    tab.picture("note")


def test_the_guard(record, tab, tmp_path):
    library = libraries.built("a vendor's.so", [DATA / "misusing.cc"], "-s")
    text = f"""
        import tensorflow as tf
        ops = tf.load_op_library({str(library)!r})
        ops.misuse([1.0] * 10, how="write output", at=64)  # culprit
    """
    record(script(tmp_path, text), "--sanitize", "guard", status=128 + signal.SIGSEGV)
    expect(tab("aside h2")).to_have_text("Misuse")
    expect(tab(".source-line.current")).to_contain_text("culprit")
    expect(tab(".card")).to_contain_text("24 bytes")
    tab.picture("guard")


def test_a_silent_stock_client_is_called_neither_running_nor_ended(board, tab, tmp_path):
    text = """
        import sys, tensorflow.compat.v1 as tf
        from tensorflow.python.debug.wrappers.grpc_wrapper import GrpcDebugWrapperSession
        tf.disable_eager_execution()
        fed = tf.placeholder(tf.float32)
        GrpcDebugWrapperSession(tf.Session(), sys.argv[1]).run(tf.exp(fed), {fed: 1})
        input()
    """
    expect(tab(".chooser, .waiting").first).to_be_visible()
    with started(sys.executable, script(tmp_path, text), ask(board, "jobs")["address"]):
        expect(tab(".status")).to_have_text("Silent: between runs, or ended")
        expect(tab(".chooser option").first).to_contain_text("a session, silent")
