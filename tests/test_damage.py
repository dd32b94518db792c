"""Files that are damaged after a run, and files that are taken away during one."""

import contextlib
import json
import os
import random
import shutil
import signal
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf
from commands import DATA, crashed, script, tfndbg

import tfnative_dbg as dbg
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.report import tables
from tfnative_dbg.report.summary import summarize
from tfnative_dbg.report.terminal import report_text
from tfnative_dbg.ui import routes
from tfnative_dbg.ui.library import Library

ROUNDS = int(os.environ.get("TFNDBG_TEST_DAMAGE_ROUNDS", "3"))


def _step(x):
    tf.function(lambda x: tf.reduce_sum(tf.math.log(x) * x))(tf.constant([x, 2.0]))


def _crash():
    _step(1.0)
    tf.numpy_function(os.abort, [], [])


def _record(kind, out):
    if kind == "crash":
        assert crashed(_crash, out, level="full", max_mb=1)[0] == signal.SIGABRT
    elif kind == "format 1":
        with tarfile.open(DATA / "recording-format-1.tar.gz") as archive:
            archive.extractall(out, filter="data")
    else:
        with dbg.watch("full", out=out, max_mb=1):
            _step(1.0 if kind == "healthy" else 0.0)


def _damaged(data, how, choose):
    # Most of a journal or a ring is empty.
    at = choose.choice([index for index, byte in enumerate(data) if byte] or [0])
    if how == "cut":
        return data[:at]
    if how == "zeroed":
        start = choose.choice([0, at])
        size = len(data[start : start + choose.choice([8, 512, len(data)])])
        return data[:start] + bytes(size) + data[start + size :]
    return data[:at] + bytes([data[at] ^ 1 << choose.randrange(8)]) + data[at + 1 :]


def _read_every_way(path):
    """Returns the summary. Only a table or a route may refuse, and then with dbg.Error."""
    summary = summarize(Folder(path))
    json.dumps(summary, allow_nan=False)
    for limit in (None, 20):
        last = report_text(Folder(path), limit).plain.splitlines()[-1]
        assert last.startswith(f"{summary['outcome']}: ")
    recording = dbg.open(path)
    assert set(recording.not_inspected()) <= set(summary["not_inspected"])
    str(recording.findings())
    for name in ("health", "calls", "probes", "logs", "placements"):
        with contextlib.suppress(dbg.Error):
            getattr(recording, name)().to_json()
    with contextlib.suppress(dbg.Error):
        tables.placements_text(recording.placements())
        tables.history_text(recording.history("Log"))
    library = Library(path, None)
    asked = {"job": library.names()[0], "name": "placement", "words": "", "start": 0, "slot": 0}
    assert routes.READING["verdict"](library, asked)["outcome"] == summary["outcome"]
    for route in ("state", "findings", "blind_spots", "timeline", "table"):
        with contextlib.suppress(dbg.Error):
            routes.READING[route](library, asked)
    with contextlib.suppress(dbg.Error):
        for node in range(len(routes.READING["nodes"](library, asked)["rows"]))[:8]:
            for route in ("node", "health", "history"):
                routes.READING[route](library, asked | {"node": node, "nodes": str(node)})
    return summary


@pytest.mark.fresh
@pytest.mark.parametrize(
    ("kind", "outcome"),
    [("healthy", "ok"), ("nan", "nonfinite"), ("crash", "crash"), ("format 1", "nonfinite")],
)
def test_damage_gives_no_traceback_and_no_false_ok(kind, outcome, tmp_path):
    _record(kind, tmp_path)
    whole = _read_every_way(tmp_path)
    assert whole["outcome"] == outcome
    for file in sorted(path for path in tmp_path.rglob("*") if path.is_file()):
        data = file.read_bytes()
        for how in ("cut", "zeroed", "flipped"):
            for seed in range(ROUNDS * (4 if file.suffix == ".bin" else 1)):
                file.write_bytes(_damaged(data, how, random.Random(f"{file.name}{how}{seed}")))
                try:
                    summary = _read_every_way(tmp_path)
                except dbg.Error as error:
                    # A flipped bit can make the format a later one.
                    assert file.name == "recording.json" and "upgrade" in str(error)
                    continue
                case = file.name, how, seed
                is_said = any("damaged" in spot for spot in summary["not_inspected"])
                if kind == "healthy":
                    # A bit can flip in the name of a JSON file's checksum, and harm nothing.
                    is_harmless = (file.suffix, how, summary) == (".json", "flipped", whole)
                    assert is_harmless or (summary["outcome"], is_said) == ("unknown", True), case
                elif kind != "format 1" and file.name != "table.bin":
                    assert summary["outcome"] == outcome, case
                elif kind != "format 1":
                    assert summary["outcome"] != "ok", case
        file.write_bytes(data)


def test_what_follows_a_hole_in_the_journal_is_shown(tmp_path):
    _record("nan", tmp_path)
    [journal] = tmp_path.glob("*/table.bin")
    with journal.open("r+b") as file:
        os.pwrite(file.fileno(), bytes(64), 256)
    birth, note = dbg.open(tmp_path).findings()
    assert (birth.op, birth.severity) == ("Log", "error")
    assert "the recording is damaged" in note.message and "table.bin" in note.message


def test_parts_can_be_copied_together(tmp_path):
    for name in "ab":
        _record("healthy", tmp_path / name)
    [part] = tmp_path.glob("b/process-*")
    shutil.copytree(part, tmp_path / "a/process-of-another-host")
    assert summarize(Folder(tmp_path / "a"))["outcome"] == "ok"


def _replace(file):
    shutil.copy(file, file.with_name("copy"))
    file.with_name("copy").replace(file)


HARMS = {
    "folder deleted": shutil.rmtree,
    "part deleted": lambda out: shutil.rmtree(*out.glob("process-*")),
    "journal replaced": lambda out: _replace(*out.glob("*/table.bin")),
    "ring replaced": lambda out: _replace(*out.glob("*/events.bin")),
    "journal truncated": lambda out: os.truncate(*out.glob("*/table.bin"), 300),
    "ring truncated": lambda out: os.truncate(*out.glob("*/events.bin"), 0),
    "metadata truncated": lambda out: os.truncate(out / "recording.json", 9),
}


@pytest.mark.fresh
@pytest.mark.parametrize("harm", HARMS)
def test_a_job_outlives_its_recording(harm, tmp_path):
    os.dup2(os.open(tmp_path / "said", os.O_WRONLY | os.O_CREAT), 2)
    options = {"on_health": len, "forward_logs": True, "stop_on_nan": True, "allow": "Log"}
    with dbg.watch(out=tmp_path / "out", **options):
        _step(1.0)
        HARMS[harm](tmp_path / "out")
        tf.math.log(0.0)
        _step(1.0)
        assert tf.sqrt(4.0) == 2
    said = (tmp_path / "said").read_text()
    assert (said.count("tfndbg: "), said.count("runs on")) == (1, 1), said
    if harm != "folder deleted":
        # The allow-list is in the metadata.
        expected = "nonfinite" if harm == "metadata truncated" else "unknown"
        assert summarize(Folder(tmp_path / "out"))["outcome"] == expected


@pytest.mark.parametrize("first", ["import tensorflow", ""], ids=["watched", "before the import"])
def test_a_launched_script_outlives_its_recording(first, tmp_path):
    text = f"""
        import os, shutil, sys
        {first}
        shutil.rmtree(sys.argv[1])
        import tensorflow as tf
        if os.fork() == 0:
            sys.exit()
        os.wait()
        print(float(tf.function(tf.sqrt)(4.0)))
    """
    out, flags = tmp_path / "out", ["--stop-on-nan", "--forward-logs"]
    ran = tfndbg("run", *flags, "--out", out, script(tmp_path, text), out)
    assert (ran.stdout, ran.stderr.count("tfndbg: ")) == ("2.0\n", 1), ran.stderr
    assert "Traceback" not in ran.stderr


@pytest.mark.fresh
def test_finding_earlier_functions_leaves_other_threads_alone():
    """A shape is a tuple that is filled without the GIL, and must gain no reference meanwhile."""
    tensor, stop = tf.ones([1] * 64), threading.Event()

    def read_shapes():
        while not stop.is_set():
            tensor._shape_tuple()

    with ThreadPoolExecutor(4) as pool:
        readers = [pool.submit(read_shapes) for _ in range(4)]
        try:
            for _ in range(5):
                earlier = tf.function(lambda x: tf.math.log(x))  # traced before the watch
                earlier(tf.constant(1.0))
                with dbg.watch() as run:
                    earlier(tf.constant(0.0))
        finally:
            stop.set()
    assert [reader.exception() for reader in readers] == [None] * 4
    assert run.findings()[0].python.text.endswith("# traced before the watch")
