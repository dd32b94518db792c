"""From a crash to a confirmed fix, by `next:` lines. Here upstream is a local repository."""

import re
import shlex
import shutil
import signal
from pathlib import Path

import pytest
import tensorflow as tf
from commands import DATA, as_printed, crashed, line_of, next_line, run, tfndbg

from tfnative_dbg.errors import Error
from tfnative_dbg.findings.crash.next_step import rebuilding_flags
from tfnative_dbg.kernels.choice import Choice
from tfnative_dbg.replay.next_step import after_debugger
from tfnative_dbg.sources import clone

KERNEL = "tensorflow/core/kernels/batch_kernels.cc"
ABRT = 128 + signal.SIGABRT


@pytest.fixture
def upstream(tmp_path, monkeypatch):
    """Yields the folder that --source upstream is fetched into."""
    origin = shutil.copytree(DATA / "tree_with_a_crash", tmp_path / "origin")
    for name in ("core/common_runtime/placer.cc", "lite/unneeded.cc", "core/ops/ops_test.cc"):
        (origin / "tensorflow" / name).parent.mkdir(parents=True, exist_ok=True)
        (origin / "tensorflow" / name).touch()
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in ("init", "add .", "commit -m release", f"tag {clone.release_tag()}"):
        run(*git, *command.split(), cwd=origin)
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.{origin.as_uri()}.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "https://github.com/tensorflow/tensorflow")
    (tmp_path / "it's a földer").mkdir()
    monkeypatch.chdir(tmp_path / "it's a földer")
    root = clone.cloned("upstream").root
    yield root
    shutil.rmtree(root.parent)


def _last_next(output):
    return re.findall(r"^next: (.*)$", output, re.MULTILINE)[-1]


def test_upstream_has_all_the_wheels_files_and_a_folder_of_that_name_wins(upstream):
    fetched = sorted(str(file.relative_to(upstream)) for file in upstream.rglob("*.cc"))
    assert fetched == ["tensorflow/core/common_runtime/placer.cc", KERNEL]
    choice = Choice(["Unbatch"], source="upstream")
    assert choice.as_flags() == ["--debug=Unbatch", "--source=upstream"]
    assert choice.targets()[0].units[0].source == str(upstream / KERNEL)

    shutil.copytree(DATA / "tree", "upstream")
    [target] = Choice(["L2Loss"], source="upstream").targets()
    assert target.units[0].tree == str(Path("upstream").resolve())
    with pytest.raises(Error, match='give source="upstream"'):
        Choice(["Unbatch"]).targets()


def test_the_next_lines_lead_to_the_line_to_asan_and_to_a_confirmed_edit(upstream):
    here, file = Path.cwd(), upstream / KERNEL
    guilty = f"{file}:{line_of(file, '// guilty')}"
    crash = tfndbg("run", DATA / "cases/crash_unbatch.py", status=ABRT).stderr
    assert next_line(crash) == "tfndbg gdb --replay tfndbg-runs/0001"

    # What that gdb prints as it ends. Running it would read all of TensorFlow's symbols.
    with_source = after_debugger(Path("tfndbg-runs/0001"), Choice([]), "gdb")
    assert with_source == "tfndbg gdb --replay tfndbg-runs/0001 --source upstream"
    debugged = as_printed(with_source, here, "continue\nprint index\n")
    assert f"is in {upstream}; edits there are built" in debugged
    assert guilty in debugged.partition("SIGABRT")[2] and "$1 = int64[" in debugged

    sanitized = as_printed(_last_next(debugged), here, status=ABRT)
    assert "--sanitize=address" in _last_next(debugged)
    assert re.search(rf"\n  edit +{re.escape(guilty)};", sanitized)

    check = 'OP_REQUIRES(context, index.dims() == 2, absl::InvalidArgumentError("mended"));'
    file.write_text(file.read_text().replace("// check", check))
    mended = as_printed(_last_next(sanitized), here, status=1)
    assert "the crash did not recur: now Unbatch failed with INVALID_ARGUMENT" in mended

    assert shlex.split(_last_next(mended))[-1] == str(DATA / "cases/crash_unbatch.py")
    assert "mended" in as_printed(_last_next(mended), here, status=1)


def _in_a_rewrite():
    image = tf.ones([1, 4, 4, 1])
    tf.nn.depthwise_conv2d(image, tf.ones([2, 2, 1, 1]), [1, 2**40, 2**40, 1], "VALID")


def _in_a_kernel_with_a_resource():
    variable, step = tf.Variable([1.0]), tf.ones([1], tf.float64)
    tf.raw_ops.ResourceApplyGradientDescent(var=variable.handle, alpha=step[0], delta=step)


@pytest.mark.fresh
@pytest.mark.parametrize(
    ("action", "rebuilt"),
    [
        (_in_a_rewrite, "--debug tensorflow::MklLayoutRewritePass::CopyAttrsConv --debug "),
        (_in_a_kernel_with_a_resource, "--debug ResourceApplyGradientDescent --dtypes all"),
    ],
)
def test_a_crash_that_cannot_be_replayed_names_what_to_rebuild(action, rebuilt, tmp_path):
    number, [finding] = crashed(action, tmp_path)
    assert number == signal.SIGABRT
    flags = shlex.join(rebuilding_flags(finding, []))
    assert flags.startswith(rebuilt) and flags.endswith("--source upstream")
    assert "upstream" not in rebuilding_flags(finding, ["--source=/a/checkout"])
