"""Python spells out the C++ structs and enumerators by hand. These hold the two sides together."""

import ctypes
import re

import pytest

from tfnative_dbg.recording import layout
from tfnative_dbg.recording.layout import Type
from tfnative_dbg.recording.names import ELEMENTS
from tfnative_dbg.stream import control
from tfnative_dbg.stream.stop_conditions import MEASURES
from tfnative_dbg.watch import hooks
from tfnative_dbg.watch.options import LEVELS

pytestmark = pytest.mark.fresh

# Record types that have no struct of their own name.
SHARED = dict.fromkeys((Type.FUNCTION, Type.NOTE, Type.DETAIL, Type.CALLER), "FieldsRecord")
SHARED[Type.INTERRUPTED] = "CallRecord"


def native():
    hooks.load()
    from tfnative_dbg.watch import _hooks

    return _hooks.shared_structs(), _hooks.shared_constants()


def camel(name):
    return name.title().replace("_", "")


def flat(structs, name):
    """With the fields of nested structs in the place of those, as NumPy's side has them."""
    nested = {"key": structs["CallKey"], "health": structs["Health"]}
    nested["commit"] = {"size": (0, 4), "type": (4, 2), "mark": (6, 2)}
    fields = {}
    for field, (start, size) in structs[name].items():
        inner = nested.get(field, {field: (0, size)})
        fields |= {k: (start + at, n) for k, (at, n) in inner.items() if k or not field}
    return fields


def extents(dtype):
    fields = {name: (offset, kind.itemsize) for name, (kind, offset) in dtype.fields.items()}
    return fields | {"": (0, dtype.itemsize)}


def enumerators(constants, enum):
    found = (re.fullmatch(rf"{enum}::k(\w+)", name) for name in constants)
    return {each[1]: constants[each[0]] for each in found if each}


def test_records_have_the_same_fields():
    structs, _ = native()
    assert set(layout.RECORDS) == set(Type)
    for kind in Type:
        struct = SHARED.get(kind, f"{camel(kind.name)}Record")
        assert extents(layout.RECORDS[kind]) == flat(structs, struct), kind
    assert extents(layout.RING_HEADER) == flat(structs, "RingHeader")
    assert extents(layout.BLOCK_ENTRY) == flat(structs, "BlockEntry")
    # Python does not read the spare words at the end.
    header = flat(structs, "JournalHeader")
    header[""] = 0, header.pop("spare")[0]
    assert extents(layout.JOURNAL_HEADER) == header


def test_the_control_file_has_the_same_fields():
    structs, constants = native()
    # Python takes the stop's call and its tensors as one run of bytes.
    call, tensors = structs["Control"].pop("call"), structs["Control"].pop("tensors")
    structs["Control"]["records"] = call[0], call[1] + tensors[1]
    for name, ours in (("Control", control._Control), ("StopCondition", control._StopCondition)):
        fields = {
            key: (getattr(ours, key).offset, getattr(ours, key).size) for key, _ in ours._fields_
        }
        assert fields | {"": (0, ctypes.sizeof(ours))} == structs[name]
    assert constants["kLeastSpooledBytes"] == control._LEAST_BYTES


def test_enumerators_have_the_same_values():
    _, constants = native()
    only_native = {"Unread": {"Read": 0}, "Source": {"Unwritten": 3}}
    for enum in (
        Type,
        layout.InFlightKind,
        layout.Role,
        layout.Source,
        layout.FlowFlag,
        layout.Unread,
    ):
        name = "RecordType" if enum is Type else enum.__name__
        ours = {camel(member.name): member.value for member in enum} | only_native.get(name, {})
        assert ours == enumerators(constants, name)
    measures = {"": "None", "nonfinite": "NonFinite", "std": "Deviation"}
    for name, listed in (("Element", ELEMENTS), ("Level", LEVELS), ("Measure", MEASURES)):
        ours = {measures.get(word, word.capitalize()): index for index, word in enumerate(listed)}
        assert ours == enumerators(constants, name)
    assert (constants["kCommitMark"], constants["kStoredDims"]) == (
        layout.COMMIT_MARK,
        layout.STORED_DIMS,
    )
