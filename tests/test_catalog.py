import json

import pytest
from commands import refusal, tfndbg
from hypothesis import given
from hypothesis import strategies as st

from tfnative_dbg.catalog.headers import code_of, scan
from tfnative_dbg.catalog.registrations import load_catalog
from tfnative_dbg.catalog.selection import rebuildable


def test_which_as_json():
    kernels = json.loads(tfndbg("which", "tf.math.log", "--json").stdout)
    assert {
        "op": "Log",
        "device": "CPU",
        "constraints": {"T": ["float32"]},
        "class": "UnaryOp<CPUDevice, functor::log<float>>",
        "file": "cwise_op_log.cc",
        "rebuild_from": "headers",
    } in kernels


def test_which_says_where_to_rebuild_from():
    assert "cwise_ops_common.h: tfndbg build --debug Log" in tfndbg("which", "log").stdout
    text = tfndbg("which", "Softmax").stdout
    assert "softmax_op.cc" in text and "--source" in text and "_MklSoftmax" in text


def test_an_unknown_op_gets_near_names():
    assert "did you mean Softmax" in refusal("which", "Softmxa")


@pytest.mark.parametrize(
    ("name", "op"),
    [
        ("tf.raw_ops.Relu", "Relu"),
        ("tf.reduce_sum", "Sum"),
        ("tf.nn.conv2d", "Conv2D"),
        ("tf.divide", "RealDiv"),
        ("tf.linalg.inv", "MatrixInverse"),
        ("segment_sum", "SegmentSum"),
    ],
)
def test_python_names(name, op):
    assert load_catalog().resolve(name) == op


def test_covers_the_registry():
    from tensorflow.python.framework.kernels import get_all_registered_kernels

    catalog = load_catalog()
    on_cpu = [k for k in get_all_registered_kernels().kernel if k.device_type == "CPU"]
    listed = [entry for op in catalog.ops for entry in catalog.registrations(op)]
    assert sum(bool(entry.file and entry.class_name) for entry in listed) >= 0.99 * len(on_cpu)
    assert len({entry.op for entry in listed if entry.recipe}) >= 200


def test_a_header_with_only_a_stand_in_is_no_recipe():
    """l2loss_op.h has an empty Compute, which would build, run and give no result."""
    assert not any(entry.recipe for entry in load_catalog().registrations("L2Loss"))


def test_choosing_a_dtype_keeps_every_index_type():
    chosen = [entry.constraints for entry in rebuildable("Sum", ["float16"])]
    assert {(each["T"][0], each["Tidx"][0]) for each in chosen} == {
        ("float16", "int32"),
        ("float16", "int64"),
    }


_NOISE = st.sampled_from(
    ["// class X {\n", "/* } */", 'auto s = "{";', "#define A {\n", "int f() {}"]
)


@given(st.lists(st.tuples(st.sampled_from(["{ f(); }", "{}", ";", None]), _NOISE), max_size=5))
def test_header_scan_is_not_misled(classes):
    text = "namespace tensorflow {\n"
    for index, (body, noise) in enumerate(classes):
        compute = f"void Compute(OpKernelContext* c) override {body}" if body else ""
        text += f"{noise}\nclass K{index} : public OpKernel {{\n{noise}\n{compute} }};\n"
    scanned = list(scan(code_of(text + "}"), "a.h"))
    found = [(c.name, c.namespace, c.defines_compute) for c in scanned]
    assert found == [
        (f"K{index}", "tensorflow", body and body == "{ f(); }")
        for index, (body, _) in enumerate(classes)
    ]
