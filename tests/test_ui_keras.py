"""The TensorBoard tab on a Keras model with validation, fused layers and a loop."""

import itertools
import re
import signal
import sys

import pytest
from browser import ask, opened, served
from commands import BIN, DATA, line_of, script, started, tfndbg
from playwright.sync_api import expect

FIT = DATA / "keras_fit.py"
SMALL = 1024, 700
FUSED = "MatMul + BiasAdd + Relu"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keras")
    text = """
        import tensorflow as tf

        @tf.function
        def step(x, training):
            return tf.multiply(tf.exp(x) if training else tf.sin(x), 3.0, name="scaled")

        for training in (True, True, False):
            step(tf.ones([4]), training)
        raise SystemExit(3)
    """
    tfndbg("run", "--watch", "full", "--out", folder / "traces", script(folder, text), status=3)
    tfndbg("run", "--watch", "full", "--out", folder / "fit", FIT)
    return folder


@pytest.fixture(scope="module")
def board(runs):
    with served(runs) as (address, _):
        yield address


@pytest.fixture
def tab(browser, board):
    with opened(browser, board) as tab:
        tab.choose("/fit/")
        expect(tab("aside h2")).to_have_text("Sqrt")
        yield tab


def test_every_pane_shows_the_findings_call(tab):
    expect(tab(".call")).to_have_text("step 3, iteration 2")
    expect(tab(".card")).to_contain_text("training, epoch 1, batch 3")
    expect(tab(".card")).to_contain_text("roots (Roots)")
    expect(tab(".source-line.current")).to_contain_text("# the root")
    # The input opens on the element that made the NaN.
    tab(".heatmap .frame").hover(force=True)
    expect(tab(".readout")).to_contain_text("[5, 4, 5, 2]  -0.13")
    tab.picture("keras-finding")

    tab(".node.input .body").click()
    expect(tab("aside h2")).to_have_text("AddV2")
    expect(tab(".call")).to_have_text("step 3, iteration 2")
    expect(tab(".counts")).to_have_text("1 negative, 1007 positive")
    expect(tab(".node.selected .pill")).to_have_attribute("title", re.compile("^1 negative"))
    tab.button("Earlier call").click()
    expect(tab(".call")).to_have_text("step 3, iteration 1")
    expect(tab(".node", "Sqrt").locator(".pill")).to_have_attribute(
        "title", re.compile("^1008 pos")
    )

    # An eager op has no step 3, and each of its calls can be chosen.
    tab.find("eager exp")
    expect(tab(".call")).to_have_text("call 3 of 3 kept")
    tab.click_plot(0)
    expect(tab(".call")).to_have_text("call 1 of 3 kept")
    expect(tab(".tensor")).to_contain_text("float32[1]")
    tab.show("Timeline")
    tab(".span", "Exp").nth(1).click()
    expect(tab(".tensor")).to_contain_text("float32[2]")
    expect(tab(".span[aria-pressed=true]")).to_have_count(1)


def test_each_trace_has_its_own_nodes(tab):
    tab.find("one_step_on_data/ hidden/Relu")
    expect(tab(".node.selected")).to_contain_text(f"{FUSED}hidden")
    expect(tab(".summary")).to_contain_text("12 calls")
    expect(tab(".tensor").last).to_contain_text("float32[8,16]")
    tab.find("evaluate hidden/BiasAdd")
    expect(tab("aside h2")).to_have_text("BiasAdd")
    expect(tab(".summary")).to_contain_text("3 calls")
    expect(tab(".tensor").last).to_contain_text("float32[6,16]")

    tab.choose("/traces/")
    expect(tab(".status")).to_have_text("Ended with status 3")
    expect(tab(".findings")).to_contain_text("the script ended with status 3")
    for words, source, calls in (("step/scaled", "Exp", 2), ("trace scaled", "Sin", 1)):
        tab.find(words)
        expect(tab(".node.input b").first).to_have_text(source)
        expect(tab(".summary")).to_contain_text(f"{calls} call")


def test_weights_layers_and_lines_are_found(tab):
    scope = tab(".row[aria-expanded=false]", "gradient_tape").first
    expect(scope.locator(".bad")).to_be_visible()
    tab(".source-line", "model.fit(").click()
    expect(tab("aside .whose").first).to_contain_text("sequential/")
    expect(tab(".source-line.current")).to_contain_text("model.fit(")
    tab(".source-line", 'name="head"').click()
    expect(tab("aside .whose").first).to_contain_text("sequential/head/")

    tab.find("head/bias")
    expect(tab("aside h2")).to_have_text("Variable")
    tab.page.keyboard.press("w")
    tab.find("assignsub head/kernel")
    expect(tab(".tensor").last).to_contain_text("variable, before the update float32[16,1]")
    expect(tab(".summary")).to_contain_text("12 calls")
    tab.button("Log scale").click()
    expect(tab("aside .plot")).to_have_attribute("aria-label", "A curve of 12 points, log scale")
    tab.page.keyboard.press("w")
    tab.show("Watched")
    expect(tab(".tabs tbody .pill")).to_have_count(2)
    expect(tab(".tabs .plot")).to_have_attribute("aria-label", "2 curves of 12 points")
    tab.picture("keras-watched")


def test_the_view_is_kept_and_can_be_shared(browser, tab):
    tab.find("one_step_on_data/ head/MatMul")
    tab.button("Earlier call").click()
    expect(tab(".call")).to_have_text("step 2")
    tab.page.keyboard.press("5")
    tab.enter("Filter", "op:sqrt")
    tab.page.keyboard.press("Escape")
    tab.page.keyboard.press("1")
    expect(tab(".source-line.current")).to_contain_text('name="head"')
    tab.page.keyboard.press("5")

    def is_as_it_was(tab):
        expect(tab("aside .whose").first).to_contain_text("sequential/head/MatMul")
        expect(tab(".call")).to_have_text("step 2")
        expect(tab("[role=tab][aria-selected=true]")).to_have_text("Placement")

    with opened(browser, tab.page.url) as other:
        is_as_it_was(other)
        # The keys work without a click.
        other.page.keyboard.press("4")
        expect(other(".timeline")).to_be_visible()
    tab(".chooser select").focus()
    tab.page.keyboard.press("ArrowDown")
    expect(tab(".status")).to_have_text("Ended with status 3")
    tab.page.keyboard.press("ArrowUp")
    is_as_it_was(tab)
    tab.page.reload()
    is_as_it_was(tab)
    expect(tab("td[data-column=op]")).to_have_text(["Sqrt", "Sqrt"])


def test_a_small_window(browser, board):
    with opened(browser, board, SMALL) as tab:
        tab.choose("/fit/")
        expect(tab("aside h2")).to_have_text("Sqrt")
        tab.picture("small-finding")
        tab.show("Placement")
        expect(tab("tbody tr").nth(100)).to_be_attached()
        tab(".tabs .scrolls").evaluate("box => box.scrollTo(0, 600)")
        cells = [cell.bounding_box() for cell in tab("tbody tr").nth(30).locator("td").all()]
        for left, right in itertools.pairwise(cells):
            assert left["y"] == right["y"] and left["x"] + left["width"] <= right["x"] + 1
        tab.picture("small-placement")

        before = tab(".tabs").bounding_box()
        tab.frame.get_by_label("Resize the graph").hover()
        tab.page.mouse.down()
        tab.page.mouse.move(500, before["y"] - 100)
        tab.page.mouse.up()
        tab.frame.get_by_label("Resize the inspector").press("ArrowRight")
        after = tab(".tabs").bounding_box()
        assert after["height"] > before["height"] + 90 and after["width"] > before["width"] + 30


def _streaming(board, out, *arguments):
    address = ask(board, "jobs")["address"]
    return started(BIN / "tfndbg", "run", "--stream", address, "--out", out, FIT, *arguments)


def test_orders_by_name_bind_late_and_ask_first(browser, board, tmp_path):
    with opened(browser, board, SMALL) as tab, _streaming(board, tmp_path, "--raise") as job:
        status, alert = tab(".status"), tab("[role=alert]")
        expect(status).to_contain_text("Paused after")
        first = status.text_content()
        tab.frame.get_by_label("Node to continue to").fill("Conv2D")
        tab.button("To").dblclick()
        expect(alert).to_contain_text("known so far matches Conv2D")
        tab.picture("small-question")
        tab.button("Stay").click()
        expect(status).to_have_text(first)

        tab.enter("Node to continue to", "sequential/hidden/BiasAdd")
        tab.button("Run on anyway").click()
        expect(status).to_have_text(f"Paused after {FUSED}, step 1")
        expect(tab("aside h2")).to_have_text("BiasAdd")
        tab.picture("small-fused")
        tab.button("Continue to here").click()
        expect(status).to_have_text(f"Paused after {FUSED}, step 2")
        tab.enter("Node to continue to", f"keras_fit.py:{line_of(FIT, 'keras.Sequential')}")
        expect(alert).to_contain_text("may not run again")
        tab.enter("Node to continue to", "sequential/flat/Shape*")
        expect(alert).to_contain_text("may be optimised away")

        tab.frame.get_by_label("Node of the condition").fill("Sqrt")
        tab.enter("Condition", "nan")
        expect(status).to_have_text("Paused after Sqrt, step 3, iteration 2")
        expect(tab(".bad-value")).to_have_text("Bad value 1 of 1 is at [5, 4, 5, 2]")
        expect(tab(".legend")).to_contain_text("1 NaN")
        tab(".heatmap .frame").hover(force=True)
        expect(tab(".readout")).to_contain_text("[5, 4, 5, 2]  NaN")
        # It has yet to run in this iteration.
        expect(tab(".node", "AddV2").locator(".pill")).to_be_visible()
        expect(tab(".node", "NextIteration").locator(".pill")).to_have_count(0)
        tab.picture("small-value")

        # Validation's steps, which come between, do not count.
        tab.enter("Step count", "2")
        expect(status).to_contain_text("step 5")
        expect(tab(".status button")).to_have_attribute("title", re.compile("one_step_on_data$"))
        tab.find("hidden/kernel")
        tab.page.keyboard.press("t")
        expect(tab(".bad-value")).to_contain_text("Bad value 1 of 16 is at [101, 0]")
        tab.button("Next").click()
        expect(tab(".bad-value")).to_contain_text("Bad value 2 of 16 is at [101, 1]")

        tab.button("Continue").click()
        assert job.wait(100) == 1
        expect(status).to_have_text("Ended with ValueError")
        tab.show("Findings")
        expect(tab(".findings")).to_contain_text("no such checkpoint")


def test_a_function_that_is_traced_again_after_its_first_call(browser, board, tmp_path):
    text = """
        import keras, tensorflow as tf
        layer, optimizer = keras.layers.Dense(2, name="only"), keras.optimizers.Adam()

        @tf.function
        def train(x):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.exp(layer(x)), name="loss")
            optimizer.apply(tape.gradient(loss, layer.weights), layer.weights)
            return loss

        for rows in (4, 4, 4, 3, 4, 4):
            train(tf.ones([rows, 3]))
    """
    stream = ["--stream", ask(board, "jobs")["address"], "--out", tmp_path / "out"]
    with opened(browser, board) as tab:
        expect(tab(".chooser")).to_be_visible()
        with started(BIN / "tfndbg", "run", *stream, script(tmp_path, text)):
            expect(tab(".status")).to_contain_text("Paused after")
            tab.enter("Node to continue to", "loss")
            tab.button("Run on anyway").click()
            expect(tab(".status")).to_have_text("Paused after Sum, step 1")
            tab("[role=tree]").press("w")
            for step in (2, 3, 4, 5):
                tab.button("Continue to here").click()
                expect(tab(".status")).to_have_text(f"Paused after Sum, step {step}")
                expect(tab(".call")).to_have_text(f"step {step}")
            tab.show("Watched")
            expect(tab(".tabs .plot")).to_have_attribute("aria-label", re.compile("s of 5 points"))
            tab.find("variables only/kernel")
            tab.button("History").click()
            expect(tab(".summary")).to_contain_text("5 calls")
            expect(tab(".call")).to_have_text("step 5")
            tab.click_plot(0.75)
            expect(tab("aside p.whose").first).to_contain_text("in train (trace 2)")


def test_two_live_jobs_and_how_they_end(browser, tmp_path):
    text = """
        import sys, tensorflow as tf, tfnative_dbg as dbg
        with dbg.watch(stream=sys.argv[1]):
            tf.Variable(tf.constant([2.0]) * 3)
            tf.math.sqrt([4.0])
            assert len(sys.argv) == 2, "too many"
    """
    (folder := tmp_path / "runs").mkdir()
    with served(folder) as (board, server), opened(browser, board) as tab:
        command = [sys.executable, script(tmp_path, text), ask(board, "jobs")["address"]]
        status = tab(".status")
        with _streaming(board, tmp_path / "out", "--mended"):
            expect(status).to_contain_text("Paused after")
            tab.enter("Step count", "1")
            expect(status).to_contain_text("step 1")
            with started(*command) as healthy, started(*command, "more") as failing:
                expect(tab(".chooser option", "paused")).to_have_count(3)
                tab.page.reload()
                expect(status).to_contain_text("step 1")

                for option in tab(".chooser option", "script.py").all():
                    tab(".chooser select").select_option(option.get_attribute("value"))
                    expect(status).to_have_text("Paused after Mul")
                    tab.enter("Step count", "1")
                    expect(tab("[role=alert]")).to_contain_text("no step has begun")
                    # The kernels that make and free the variable's handle have nothing to show.
                    for op in ("AssignVariableOp", "Sqrt"):
                        tab.button("Step").click()
                        expect(status).to_have_text(f"Paused after {op}")
                    tab.button("Continue").click()
                    expect(status).to_contain_text("Ended")
                    tab.show("Findings")
                    if "AssertionError" in status.text_content():
                        expect(tab(".banner")).to_contain_text("ended with AssertionError")
                        tab(".banner .headline").click()
                        expect(tab(".source-line.current")).to_contain_text("too many")
                    else:
                        expect(tab(".verdict")).to_contain_text("ok: ")
                        assert ask(board, "blind_spots", job=option.get_attribute("value")) == []
                assert (healthy.wait(60), failing.wait(60)) == (0, 1)

            tab.choose("keras_fit.py")
            expect(status).to_contain_text("Paused after")
            server.send_signal(signal.SIGKILL)
            expect(status).to_have_text("Not connected")
            assert tab.button("Continue").count() == 0
