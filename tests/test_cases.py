"""Failures that users reported, as scripts."""

import runpy
import signal

import pytest
import tensorflow as tf
from commands import DATA, crashed, errors, line_of, report, tfndbg

import tfnative_dbg as dbg
from tfnative_dbg.environment.native_code import qualified_name
from tfnative_dbg.report.findings import finding_text

CASES = DATA / "cases"


def _run(name):
    runpy.run_path(str(CASES / f"{name}.py"), run_name="__main__")


def _is_culprit(python, name):
    file = CASES / f"{name}.py"
    return (python["file"], python["line"]) == (str(file), line_of(file, "<- culprit"))


@pytest.mark.fresh
@pytest.mark.parametrize(
    ("name", "op"),
    [
        ("nan_adam_fp16", "RealDiv"),
        ("nan_dataset_silent_audio", "Log"),
        ("nan_nested_call", "Log"),
        ("nan_ctc_repeats", "CTCLoss"),
        ("nan_fp16_mean", "Mean"),
        ("nan_grappler_epsilon", "Log"),
        ("nan_norm_gradient", "SqrtGrad"),
        ("nan_pow_third_derivative", "Pow"),
        ("nan_saved_model_silent_audio", "Log"),
        ("nan_where_log_gradient", "Log"),
    ],
)
def test_nan(name, op):
    with dbg.watch() as run:
        _run(name)
    [finding] = errors(run)
    assert (finding.op, finding.cause) == (op, "computed")
    assert _is_culprit(finding.python, name)
    assert all(tensor["health"] for tensor in finding.inputs)


@pytest.mark.fresh
@pytest.mark.parametrize(
    ("name", "op", "number", "said"),
    [
        ("crash_avg_pool3d_grad", "AvgPool3DGrad", signal.SIGFPE, "SIGFPE in AvgPool3DGrad"),
        ("crash_depthwise_conv", "DepthwiseConv2dNative", signal.SIGABRT, "in a graph rewrite"),
        ("crash_fused_matmul", "MatMul", signal.SIGABRT, "uncaught dnnl::error"),
        ("crash_max_pool", "MaxPool", signal.SIGFPE, "SIGFPE in MaxPool"),
        ("crash_ragged_to_tensor", "RaggedTensorToTensor", signal.SIGSEGV, "at address 0x0"),
        ("crash_unbatch", "Unbatch", signal.SIGABRT, "Check failed: d < dims()"),
    ],
)
def test_crash(name, op, number, said, tmp_path):
    ended_by, findings = crashed(lambda: _run(name), tmp_path)
    if not ended_by and op in ("AvgPool3DGrad", "MaxPool", "MatMul"):
        pytest.skip("oneDNN does not have this bug on this CPU")
    [finding] = findings
    assert (ended_by, finding.kind, finding.signal, finding.op) == (number, "crash", number, op)
    assert said in finding.message
    assert _is_culprit(finding.python, name)
    # However many of oneDNN's frames lie below it, the report shows TensorFlow's innermost.
    names = (qualified_name(frame["function"] or "") for frame in finding.stack)
    innermost = next(name for name in names if name.startswith("tensorflow::"))
    assert f" {innermost.removeprefix('tensorflow::')}\n" in finding_text(finding)


@pytest.mark.parametrize(
    ("name", "op", "said"),
    [
        ("hang_dataset_ignore_errors", "IgnoreErrorsDataset", "has yielded nothing"),
        ("hang_function_after_fork", "PartitionedCall", "lost TensorFlow's thread pools"),
        ("hang_queue_dequeue", "QueueDequeueManyV2", "has waited on its queue"),
        ("hang_while_loop", "StatelessWhile", "a graph loop spins"),
    ],
)
def test_hang(name, op, said, tmp_path):
    flags = ["--hang-after", "1", "--exit-on-hang", "--out", tmp_path]
    assert said in tfndbg("run", *flags, CASES / f"{name}.py", status=124).stderr
    summary = report(tmp_path)
    [finding] = summary["findings"]
    assert (summary["outcome"], finding["op"]) == ("hang", op)
    assert _is_culprit(finding["python"], name)


@pytest.mark.fresh
def test_silent_fallback():
    with dbg.watch() as run:
        _run("placement_silent_cpu_fallback")
    [finding] = run.findings()
    assert (finding.kind, finding.severity, finding.op) == ("placement", "note", "MatMul")
    assert finding.message.endswith("ran on /CPU:0: there is no such device, only /CPU:0")
    assert _is_culprit(finding.python, "placement_silent_cpu_fallback")


@pytest.mark.fresh
def test_missing_gpu():
    with pytest.raises(tf.errors.InvalidArgumentError), dbg.watch() as run:
        _run("placement_missing_gpu_error")
    [finding] = errors(run)
    assert (finding.kind, finding.op, finding.requested) == ("placement", "MatMul", "/device:GPU:0")
    assert _is_culprit(finding.python, "placement_missing_gpu_error")


@pytest.mark.fresh
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("placement_kernel_warning_not_logged", "Cholesky decomposition was not successful"),
        ("placement_log_not_captured", "Executing op _MklMatMul"),
    ],
)
def test_logs_reach_python(name, text, tmp_path):
    with (
        (tmp_path / "out").open("w") as out,
        pytest.MonkeyPatch.context() as patch,
        dbg.watch(forward_logs=True) as run,
    ):
        patch.setattr("sys.stdout", out)
        _run(name)
    assert (tmp_path / "out").read_text().endswith("captured in Python: True\n")
    [row] = [row for row in run.logs() if text in row.message]
    assert _is_culprit(row.python, name)
