"""The TensorBoard tab: in Chromium, against a real TensorBoard and real jobs."""

import os
import re
import shutil
import signal
import sys

import pytest
from browser import ask, framed_by_another_origin, opened, served
from commands import (
    BIN,
    DATA,
    ROOT,
    line_of,
    refusal,
    script,
    started,
    tensorboard,
    tfndbg,
    unary_op_line,
)
from playwright.sync_api import expect

DIGITS = ROOT / "examples/digits.py"
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ui") / "Zoë's runs"
    text = f"""
        import runpy, tensorflow as tf
        runpy.run_path({str(DIGITS)!r})
        tf.print({MARKUP!r}, output_stream=tf.compat.v1.logging.warning)  # {MARKUP}
    """
    train = script(folder.parent, text, "träin me.py")
    train.write_bytes(b"\xef\xbb\xbf" + train.read_bytes().replace(b"\n", b"\r\n"))
    probe = ["--debug", "Log", "--printf", f"cwise_ops_common.h:{unary_op_line()}=n={{inp.dims()}}"]
    tfndbg("run", "--watch", "full", *probe, "--out", folder / "nan", train)
    crash = DATA / "cases/crash_unbatch.py"
    tfndbg("run", "--out", folder / "crash", crash, status=128 + signal.SIGABRT)
    train.write_text("# The file has changed since.")
    return folder


@pytest.fixture(scope="module")
def board(runs):
    with served(runs) as (address, server):
        yield address
        server.send_signal(signal.SIGINT)
        assert server.wait(60) == 0


def test_walk_through_a_healthy_regression(browser, tmp_path):
    command = [BIN / "tensorboard", "--logdir", tmp_path, "--debugger_port", 0]
    with tensorboard(*command) as address, opened(browser, f"{address}#tfndbg") as tab:
        pasted = tab("pre", "dbg.watch(stream=").text_content(timeout=120_000)
        tab.picture("waiting")
        with started(sys.executable, DATA / "regression.py", pasted.split('"')[1]) as job:
            expect(tab(".status")).to_contain_text("Paused after")
            tab.enter("Search nodes", "model matmul")
            tab.button("Continue to here").click()
            expect(tab(".status")).to_have_text("Paused after MatMul, step 1")
            expect(tab("aside canvas.heat")).to_have_attribute("aria-label", re.compile("20 by 2"))
            tab.picture("matmul")
            tab.enter("Slice", "[2, 0]")
            assert float(tab(".number").text_content()) == pytest.approx((6 + 7 + 8) / 60)
            tab.enter("Slice", "::2, 1")
            expect(tab(".plot")).to_have_attribute("aria-label", "A curve of 10 points")
            tab.enter("Slice", "[print(1)]")
            expect(tab("aside .error")).to_contain_text("is no integer, slice or ellipsis")

            tab.enter("Search nodes", "train_step/loss")
            tab.page.keyboard.press("w")
            tab.page.keyboard.press("t")
            expect(tab(".status")).to_have_text("Paused after Mean, step 1")
            tab.button("History").click()
            tab.enter("Step count", "50")
            expect(tab(".status")).to_contain_text("step 51")
            tab.show("Watched")
            tab.button("Continue to any of these").click()
            expect(tab(".summary")).to_contain_text("51 calls")
            expect(tab("aside .plot")).to_have_attribute("aria-label", "A curve of 51 points")
            loss = tab("tbody td").nth(5).text_content()
            tab.picture("loss")

            tab.enter("Condition", "mean is high")
            expect(tab("[role=alert]")).to_contain_text("is not a condition")
            tab.button("Continue").click()
            assert float(job.communicate(timeout=100)[0]) == float(loss)
            expect(tab(".status")).to_have_text("Ended")
            expect(tab(".summary")).to_contain_text("80 calls")
            tab.page.reload()
            expect(tab("[role=tab]", "Watched (1)")).to_be_visible()


def test_walk_to_the_logarithm_of_zero(browser, board, tmp_path):
    stream = ["--stream", ask(board, "jobs")["address"], "--out", tmp_path]
    train = os.path.relpath(DIGITS)
    with started(BIN / "tfndbg", "run", *stream, train) as job, opened(browser, board) as tab:
        expect(tab(".status")).to_contain_text("Paused after")
        name, *_ = ask(board, "jobs")["jobs"]
        resume = {"job": name, "action": "resume"}
        assert ask(board, "order", resume)[0] == ask(board, "order", **resume)[0] == 403
        rebound = {"X-XSRF-Protected": "1", "Host": "other.example"}
        assert ask(board, "order", resume, rebound)[0] == 403
        assert ask(board, "state", job=name)["state"] == "paused"

        with framed_by_another_origin(browser, board, tmp_path / "site") as framed:
            expect(framed.locator("header")).to_contain_text("To step, open TensorBoard in a tab")
            assert framed.get_by_role("button", name="Continue").count() == 0

        tab.show("Findings")
        expect(tab(".findings")).to_contain_text("No error so far")
        expect(tab(".verdict")).to_contain_text("unknown: the stream of")
        expect(tab(".chooser option").first).to_contain_text("digits.py, paused")
        tab.enter("Node to continue to", "Conv2d")
        expect(tab("[role=alert]")).to_contain_text("did you mean Conv2D?")
        tab.enter("Step count", "1")
        expect(tab(".status")).to_contain_text("step 1")

        tab.enter("Condition", "inf")
        expect(tab(".status")).to_have_text("Paused after Log, step 2")
        tab.show("Logs")
        tab.button(f"digits.py:{line_of(DIGITS, 'math.log')}").click()
        expect(tab(".source-line.current")).to_contain_text("tf.math.log(probabilities)")
        tab(".tensor", "in x").click()
        zeros = re.search(r"\d+ zero", tab(".counts").text_content())[0]
        expect(tab(".legend")).to_contain_text(zeros)
        expect(tab(".node.input")).to_contain_text("RealDiv")
        tab.picture("logarithm")

        tab.button("Show the inputs of truediv").click()
        expect(tab(".node.input b")).to_have_text(["Exp", "Sum"])
        tab.page.keyboard.press("s")
        expect(tab(".status")).not_to_contain_text("after Log")
        tab.button("Continue").click()
        assert "epoch 3" in job.communicate(timeout=100)[0]
        expect(tab(".banner")).to_contain_text("NaN born in Log")

        # The next job has a recording of its own.
        with started(sys.executable, DATA / "regression.py", stream[1]):
            expect(tab(".status")).to_contain_text("Paused after")
            expect(tab("aside .copy")).to_contain_text("regression.py")
            assert ask(board, "findings", job=next(iter(ask(board, "jobs")["jobs"]))) == []


def test_a_finished_recording_opens_on_its_finding(browser, board):
    with opened(browser, board, color_scheme="dark") as tab:
        tab.choose("/nan/")
        expect(tab("aside h2")).to_have_text("Log")
        expect(tab(".node", "birth")).to_contain_text("Log")
        expect(tab(".node", "first NaN")).to_contain_text("Mul")
        expect(tab(".edge.carries")).to_have_text("inf")
        expect(tab("html")).to_have_css("color-scheme", "dark")
        expect(tab("aside .copy")).to_contain_text(
            re.compile("tfndbg gdb --debug=Log .*--break Log")
        )
        expect(tab("aside > dl")).to_contain_text("UnaryOp")
        pill = tab("aside .pill").last
        expect(pill).to_have_attribute("title", re.compile(r"-inf.*\nmean -.*standard deviation"))
        tab.picture("finding")
        # The birth's input was saved with it.
        expect(tab(".legend")).to_contain_text("zero")

        tab(".source-line", "tf.exp(").click()
        tab(".chips button", "Exp").click()
        expect(tab("aside h2")).to_have_text("Exp")
        tab("[role=tree]").press("ArrowDown")
        expect(tab("aside p.whose")).not_to_contain_text(re.compile("^Exp "))

        tab.show("Placement")
        tab.enter("Filter", "realdiv digits.py:23 truediv")
        expect(tab("tbody tr").first).to_contain_text("/CPU:0")
        expect(tab("tbody tr", "MatMul")).to_have_count(0)
        tab.picture("placement")
        tab.show("Probes")
        expect(tab("tbody tr", "n=2")).to_have_count(60)
        tab.show("Logs")
        tab.enter("Filter", "onerror")
        expect(tab("td[data-column=message]")).to_contain_text(MARKUP)
        tab.enter("Search nodes", "eager printv2")
        tab.show("Source")
        expect(tab(".source-line.current")).to_contain_text(f"# {MARKUP}")
        assert tab("img").count() == 0


def test_a_crash_opens_on_its_timeline(browser, board):
    with opened(browser, board) as tab:
        tab.choose("/crash/")
        expect(tab(".banner")).to_contain_text("in Unbatch")
        expect(tab(".span b")).to_have_text(["Fill", "Unbatch"])
        expect(tab(".span.unfinished")).to_have_text("Unbatch never ended")
        assert tab(".span").first.bounding_box()["x"] < tab(".span").last.bounding_box()["x"]
        expect(tab(".lane").last).to_contain_text("thread")
        tab.picture("crash")
        assert tab.button("Step").count() == 0

        # The saved inputs belong to the call, however it is reached.
        tab(".span").first.click()
        expect(tab("aside")).to_contain_text("record with --watch full")
        tab(".span.unfinished").click()
        expect(tab(".tensor", "in batch_index")).to_be_visible()
        expect(tab.frame.get_by_label("Slice")).to_be_visible()


def test_a_damaged_recording_says_so(browser, board, runs):
    shutil.copytree(runs / "crash", runs / "damaged")
    os.truncate(next(runs.glob("damaged/*/table.bin")), 300)
    with opened(browser, board) as tab:
        tab.choose("damaged")
        expect(tab("[role=alert]")).to_contain_text("is cut short")
        tab.show("Findings")
        expect(tab(".verdict")).to_contain_text("crash: ")


def test_an_unknown_verdict_is_in_the_banner(browser, board, runs):
    shutil.copytree(runs / "crash", runs / "unended")
    (runs / "unended/recording.json").write_text('{"format": 1, "level": "check"}')
    next(runs.glob("unended/*/table.bin")).write_bytes(b"")
    with opened(browser, board) as tab:
        tab.choose("unended")
        expect(tab(".banner")).to_contain_text("unknown: the recording is damaged")


def test_a_hang_of_two_workers_is_followed_from_its_files(browser, board, runs):
    command = [BIN / "tfndbg", "run", "--join", "--out", runs / "hang", "--hang-after", 1]
    stuck = DATA / "cases/hang_queue_dequeue.py"
    with started(*command, stuck), started(*command, stuck), opened(browser, board) as tab:
        expect(tab(".chooser option", "/hang/")).to_have_count(2)
        tab.choose("/hang/")
        expect(tab(".status")).to_contain_text("Running QueueDequeue")
        expect(tab(".banner")).to_contain_text("QueueDequeue")
        expect(tab(".span.unfinished", "QueueDequeue")).to_have_count(2)
        expect(tab(".lane", "process-").first).to_be_visible()
        tab.picture("hang")


def test_only_what_was_recorded_is_served(board, runs):
    [job] = (name for name in ask(board, "jobs")["jobs"] if "/nan/" in name)
    assert "import" in "".join(ask(board, "source", job=job, file=DIGITS)["lines"])
    assert "was not recorded" in ask(board, "source", job=job, file=__file__)[1]
    assert "there is no job" in ask(board, "state", job=runs / job.partition("/")[2])[1]
    for query in ({"value": "stored:../x:0:0"}, {"value": "saved:1:1:1"}, {}):
        assert ask(board, "value", job=job, slice="", **query)[0] == 400
    ours = {"X-XSRF-Protected": "1"}
    assert "only a live job" in ask(board, "order", {"job": job, "action": "step"}, ours)[1]
    assert "is not a folder" in refusal("ui", runs / "missing")
