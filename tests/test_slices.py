"""What the tab draws of a tensor, against NumPy on each block."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import tfnative_dbg as dbg
from tfnative_dbg.debuggers.inside.tensors import Tensor
from tfnative_dbg.ui import slices

_VALUES = st.sampled_from([np.nan, np.inf, -np.inf, 0, 1, -2.5, 2.0**100])


@given(
    arrays(
        "float32", array_shapes(min_dims=2, max_dims=2, min_side=2, max_side=14), elements=_VALUES
    ),
    st.integers(1, 40),
)
def test_a_reduced_matrix_loses_no_mark(matrix, tile):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(slices, "MOST_CELLS", 4)
        patch.setattr(slices, "_TILE", tile)
        view = slices.view(matrix, "")
    high, wide = view["block"]
    assert max(np.shape(view["marks"])) <= 4 and view["found"]["nan"] == np.isnan(matrix).sum()
    for (row, column), marks in np.ndenumerate(view["marks"]):
        block = matrix[row * high :][:high, column * wide :][:, :wide].astype(float)
        masks = (np.isnan(block), block == np.inf, block == -np.inf, block == 0)
        assert marks == sum(mask.any() << bit for bit, mask in enumerate(masks))
        finite = block[np.isfinite(block)]
        for name in ("min", "max", "mean"):
            wanted = pytest.approx(getattr(finite, name)()) if finite.size else None
            assert view[name][row][column] == wanted


@given(arrays("float32", array_shapes(min_dims=3, max_dims=5, max_side=3), elements=_VALUES))
def test_each_bad_value_is_found_in_turn_and_is_in_view(array):
    found, start = [], 0
    while start is not None and "bad" in (view := slices.view(array, "", start)):
        found.append(view["bad"])
        shown = dict(view["axes"])
        assert all(axis in shown or at == view["origin"][axis] for axis, at in enumerate(found[-1]))
        start = view["next_bad"]
    assert found == np.argwhere(~np.isfinite(array)).tolist()


def test_a_slice_says_where_it_lies():
    view = slices.view(np.zeros((4, 5, 6, 7)), "-1, ..., 2:3, ::-2")
    assert (view["origin"], view["axes"]) == ([3, 0, 2, 6], [(1, 1), (3, -2)])


def test_what_each_slice_shows():
    cube = np.arange(24).reshape(2, 3, 4)
    assert slices.view(cube, "")["slice"] == "[0, :, :]"
    assert slices.view(cube[:, :1, :1], "")["mean"] == [[0, 12]]
    assert slices.view(cube, "1, :1")["mean"] == [[12, 13, 14, 15]]
    assert slices.view(cube + 2**60, "-1, -1, -1")["text"] == str(2**60 + 23)
    assert slices.view(cube, "5:")["kind"] == "empty"
    assert slices.view(np.array([3 + 4j, 0]), "")["mean"] == [[5, 0]]
    assert slices.view(np.array(0x3FC0, "u2").view("V2"), "")["text"] == "1.5"
    for text, problem in {":": "3 dimensions", "9": "out of bounds", "::0": "zero"}.items():
        with pytest.raises(dbg.Error, match=problem):
            slices.view(cube, text)


@pytest.mark.parametrize(
    "text", ["+1, 1 : 3,", "[ 1 , 1:3 ]", "[[1,, 1:3]]", "1, ..., 1:3:", f"1, -2:{10**19}"]
)
def test_the_tab_and_the_debuggers_take_the_same_spellings(text):
    array = np.arange(6, dtype="int32").reshape(2, 3)
    tensor = Tensor(lambda at, size: array.tobytes()[at - 8 :][:size], "int32", array.shape, 8)
    assert slices.view(array, text)["mean"] == [json.loads(tensor.sliced(text))] == [[4, 5]]
