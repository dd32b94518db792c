"""Reading: a stored recording of format 1, whole and damaged. None of it needs TensorFlow."""

import json
import shutil
import struct
import sys
import tarfile

import pytest
from commands import DATA, run, tfndbg
from hypothesis import given
from hypothesis import strategies as st

import tfnative_dbg as dbg
from tfnative_dbg.recording import metadata
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.report import pills
from tfnative_dbg.report.summary import summarize


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Written by the release that made format 1. It must open in every later one."""
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(DATA / "recording-format-1.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def _copy(stored, folder):
    shutil.copytree(stored, folder, dirs_exist_ok=True)
    return next(folder.glob("process-*"))


def test_format_1_opens_whole(stored):
    recording = dbg.open(stored)
    assert [row.count for row in recording.health() if row.op == "Log"] == [1, 2, 2, 3, 4, 5, 6]
    assert [row.text for row in recording.probes()] == [f"n={n}" for n in (1, 2, 2, 3, 4, 5, 6)]
    assert (recording.probes()[2].function, recording.probes()[2].step) == ("traced", 2)
    assert list(recording.calls()["op"]).count("Log") == 7
    summary = summarize(Folder(stored))
    assert (summary["outcome"], summary["swapped"][0]["calls"]) == ("nonfinite", 7)
    assert summary["findings"][0]["inputs"][0]["health"]["min"] == -1
    assert not any("cut short" in spot for spot in summary["not_inspected"])


def test_a_servers_format_1_opens_whole(tmp_path):
    """It has a part from our own sender, and one from a stock client."""
    with tarfile.open(DATA / "served-format-1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    recording = dbg.open(tmp_path)
    ours, stock = recording.history("Log")
    assert recording.value(ours).tolist() == [0, float("-inf")] and ours.worker != stock.worker
    assert recording.value(stock).tolist() == [0, 0, 0]
    assert recording.value(recording.history("Cast")[0]).tolist() == [1.5, -2]
    assert "math.log" in "".join(
        text for p in Folder(tmp_path).parts for text in p.sources.values()
    )


@pytest.mark.parametrize(
    ("figures", "said"),
    [({}, "or was killed"), ({"inputs": 9, "accepted": 1, "untimed": 4}, "4 slow calls")],
)
def test_a_fuzzer_says_what_it_did_not_try(figures, said, tmp_path):
    metadata.create(tmp_path, {"fuzz": {"op": "Log"} | figures})
    [spot] = dbg.open(tmp_path).not_inspected()
    assert said in spot


def test_report_imports_no_tensorflow(stored):
    code = "import sys; sys.modules['tensorflow'] = None\n"
    code += "from tfnative_dbg.cli.main import main; main()"
    shown = run(sys.executable, "-c", code, "report", stored).stdout
    assert "NaN born in Log" in shown
    assert "[NN<<00000000]  1 NaN, 1 -inf, 4 zero" in shown


@given(name=st.sampled_from(["events.bin", "table.bin"]), share=st.floats(0, 0.999))
def test_a_cut_file_opens_up_to_its_last_whole_record(stored, tmp_path_factory, name, share):
    folder = tmp_path_factory.getbasetemp() / "cut"
    file = _copy(stored, folder) / name
    data = file.read_bytes()
    file.write_bytes(data[: int(len(data.rstrip(b"\0")) * share)])

    def keys(table):
        return set(zip(table["call"], table["slot"], table["count"], strict=True))

    assert keys(dbg.open(folder).health()) <= keys(dbg.open(stored).health())
    assert any("cut short" in spot for spot in summarize(Folder(folder))["not_inspected"])


def test_a_cut_loses_only_the_record_that_it_goes_through(stored, tmp_path):
    events = _copy(stored, tmp_path) / "events.bin"
    data = events.read_bytes()
    events.write_bytes(data[: data.rindex(struct.pack("<IHH", 208, 6, 0xC0DE)) + 207])
    assert len(dbg.open(tmp_path).health()) == len(dbg.open(stored).health()) - 1


def test_a_record_of_a_later_type_is_skipped(stored, tmp_path):
    table = _copy(stored, tmp_path) / "table.bin"
    data = table.read_bytes()
    before = summarize(Folder(tmp_path))
    table.write_bytes(data[:256] + struct.pack("<IHH16s", 24, 31, 0xC0DE, b"later") + data[256:])
    assert summarize(Folder(tmp_path)) == before


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "recording.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(dbg.Error, match="upgrade"):
        dbg.open(tmp_path)


def test_names_reach_the_terminal_as_text(stored, tmp_path):
    table = _copy(stored, tmp_path) / "table.bin"
    table.write_bytes(table.read_bytes().replace(b"cwise_op_log.cc", b"[red]\x1b[2Jlog.cc"))
    assert "[red]\\x1b[2Jlog.cc" in tfndbg("report", tmp_path).stdout


@given(st.lists(st.integers(0, 10**12) | st.just(0), min_size=6, max_size=6))
def test_a_pill_shows_every_class_that_is_present(counts):
    names = ("nan", "neg_inf", "negative", "zero", "positive", "pos_inf")
    bar = pills.pill(dict(zip(names, counts, strict=True))).plain
    assert len(bar) == pills.WIDTH + 2
    assert [glyph in bar for glyph in "N<-0+>"] == [count > 0 for count in counts]
