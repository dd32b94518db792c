"""The scan, for each instruction set that this CPU has, against NumPy and TensorFlow."""

import dataclasses
import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfnative_dbg as dbg
from tfnative_dbg.recording.names import ELEMENTS
from tfnative_dbg.watch import hooks
from tfnative_dbg.watch.scan import as_elements, scan

SPECIALS = [0.0, -0.0, math.nan, math.inf, -math.inf, 1e-45, -1e-45, 6e-8, 5e-324]


@pytest.fixture(scope="module", params=["avx512", "avx2", "baseline"])
def scanner(request):
    hooks.load()
    from tfnative_dbg.watch import _hooks

    if request.param not in _hooks.scanners():
        pytest.skip(f"this CPU lacks {request.param}")
    return _hooks.scanners().index(request.param)


@st.composite
def arrays(draw, dtypes=ELEMENTS, specials=SPECIALS):
    name = draw(st.sampled_from(dtypes))
    dtype = np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)
    # Around the ends of vectors and of chunks, and starting off any alignment.
    size = draw(st.integers(0, 70) | st.integers(2040, 2056) | st.integers(4000, 9000)) + 1
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    if dtype.kind in "iub":
        values = np.frombuffer(random.bytes(size * dtype.itemsize), dtype)
        return (values.view(np.uint8) < 99 if name == "bool" else values * (values % 5 > 0))[1:]
    offset, scale = draw(st.sampled_from([(0, 1), (1e4, 1), (-50, 1e-2), (0, 1e-30), (0, 1e4)]))
    parts = offset + scale * random.standard_normal(size * (2 if dtype.kind == "c" else 1))
    special = random.random(len(parts)) < draw(st.sampled_from([0, 0.001, 0.3, 1]))
    parts[special] = random.choice(specials, special.sum())
    with np.errstate(all="ignore"):
        return (parts.view(np.complex128) if dtype.kind == "c" else parts).astype(dtype)[1:]


def expected(values):
    with np.errstate(all="ignore"):
        if values.dtype.kind == "c":
            wide = np.where(np.isnan(values), np.nan, np.abs(values.astype(np.complex128)))
        else:
            wide = values.astype(np.float64)
    finite = wide[np.isfinite(wide)].astype(np.longdouble)
    classes = [np.isnan(wide), wide == -np.inf, finite < 0, finite == 0, finite > 0, wide == np.inf]
    counts = (len(values), *(int(members.sum()) for members in classes))
    if not len(finite):
        return (*counts, math.inf, -math.inf, math.nan, math.nan)
    with np.errstate(over="ignore"):
        return (*counts, *map(float, (finite.min(), finite.max(), finite.mean(), finite.var())))


def assert_agrees(health, wanted):
    got = dataclasses.astuple(health)
    assert got[:7] == tuple(wanted[:7])
    assert got[7:9] == pytest.approx(wanted[7:9], rel=1e-14, abs=0)
    # A mean near zero is as exact as the values' own size allows.
    slack = 1e-13 * max(map(abs, wanted[7:9])) if wanted[7] <= wanted[8] else 0
    assert got[9] == pytest.approx(wanted[9], rel=1e-7, abs=slack + 1e-320, nan_ok=True)
    assert got[10] == pytest.approx(wanted[10], rel=1e-7, abs=1e-300, nan_ok=True)


@settings(max_examples=400)
@given(arrays())
def test_agrees_with_numpy(scanner, values):
    from tfnative_dbg.watch import _hooks

    wanted = expected(values)
    assert_agrees(scan(values, scanner), wanted)
    assert _hooks.all_finite(*as_elements(values), scanner) == (sum(wanted[3:6]) == wanted[0])


# The op has no kernel for the other dtypes, and takes a denormal for zero.
@given(arrays(["float32", "float64", "int32", "int64", "uint8", "bool"], SPECIALS[:5]))
def test_agrees_with_debug_numeric_summary(scanner, values):
    import tensorflow as tf

    summary = tf.raw_ops.DebugNumericSummary(input=values, tensor_name="x:0").numpy()
    got = dataclasses.astuple(scan(values, scanner))
    assert got[:7] == tuple(summary[1:8])
    assert got[7:] == pytest.approx(tuple(summary[8:12]), rel=1e-6, abs=1e-9, nan_ok=True)


@pytest.mark.parametrize(
    ("dtype", "offset", "scale"),
    [
        ("float32", 1e6, 0.1),
        ("float64", 1e6, 1e-4),
        ("float32", 3.3e38, 1e36),
        ("float64", 0, 1e153),
    ],
)
def test_moments_survive_large_values(scanner, dtype, offset, scale):
    values = (offset + scale * np.random.default_rng(0).standard_normal(300_000)).astype(dtype)
    assert_agrees(scan(values, scanner), expected(values))


def test_every_float16(scanner):
    values = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    assert_agrees(scan(values, scanner), expected(values))


def test_takes_tensors_lists_and_any_layout():
    import tensorflow as tf

    matrix = np.arange(-2.0, 10).reshape(3, 4)
    for same in (tf.constant(matrix), tf.Variable(matrix), matrix.tolist(), matrix.T):
        assert dbg.health(same) == dbg.health(matrix)
    assert dbg.health(matrix.astype(">f4")) == dbg.health(matrix)
    assert dbg.health(matrix[:, ::2]).positive == 4
    assert dbg.health(2.5).mean == 2.5


def test_refuses_strings():
    with pytest.raises(dbg.Error, match="have no health"):
        dbg.health(["a"])


def test_counts_denormals_inside_a_running_kernel():
    """Kernels run with denormals flushed to zero. Reshape passes the bits through."""
    import tensorflow as tf

    values = tf.constant(np.array([1e-45, -1e-45, 0, 1e-40, np.nan, 3], np.float32))
    with dbg.watch("full", ops="Reshape") as run:
        tf.function(lambda x: tf.reshape(x, [2, 3]))(values)
    [row] = run.health()
    assert (row.negative, row.zero, row.positive, row.nan, row.shape) == (1, 1, 3, 1, (2, 3))
    assert row.min == float(np.float32(-1e-45))
