"""Which of an op's registrations to rebuild."""

from collections.abc import Sequence

from tfnative_dbg.catalog.registrations import Registration, load_catalog
from tfnative_dbg.environment.wheel import find_wheel
from tfnative_dbg.errors import Error, NeedsSource

COMMON_DTYPES = ("float32", "float64", "int32", "int64", "bool")
ALL_DTYPES = "all"
# An attribute with only these dtypes is taken for an index type, which --dtypes does not filter.
_INDEX_DTYPES = {"int16", "int32", "int64"}


def _matching(registrations: list[Registration], dtypes: Sequence[str]) -> list[Registration]:
    values: dict[str, set[str]] = {}
    for registration in registrations:
        for attribute, allowed in registration.constraints.items():
            values.setdefault(attribute, set()).update(map(str, allowed))
    chosen = {
        attribute
        for attribute, allowed in values.items()
        if allowed & set(dtypes) and not (len(values) > 1 and allowed <= _INDEX_DTYPES)
    }
    return [
        registration
        for registration in registrations
        if all(
            set(allowed) & set(dtypes)
            for attribute, allowed in registration.constraints.items()
            if attribute in chosen
        )
    ]


def dtypes_of(registrations: Sequence[Registration]) -> list[str]:
    constraints = (registration.constraints.values() for registration in registrations)
    return sorted({str(value) for lists in constraints for values in lists for value in values})


def with_dtypes(registrations: list[Registration], dtypes: Sequence[str]) -> list[Registration]:
    """The registrations for the given dtypes, or for the common ones if none is given."""
    offered = dtypes_of(registrations)
    if ALL_DTYPES in dtypes or set(offered) <= _INDEX_DTYPES:
        return registrations
    if dtypes and not set(dtypes) & set(offered):
        raise Error(
            f"{registrations[0].op} has no kernel for {', '.join(dtypes)} that can be rebuilt",
            f"choose from {', '.join(offered)}",
        )
    heavy = any(entry.recipe and entry.recipe.contracts for entry in registrations)
    common = COMMON_DTYPES[:1] if heavy else COMMON_DTYPES
    return _matching(registrations, dtypes or common) or registrations


def no_source_error(op: str) -> Error:
    registrations = with_dtypes(load_catalog().registrations(op), ())
    files = ", ".join(sorted({entry.file for entry in registrations if entry.file}))
    return NeedsSource(
        f"the code of {op} is not in the wheel's headers. It needs {files or 'its file'} from the "
        f"source of TensorFlow {find_wheel().version}"
    )


def rebuildable(op: str, dtypes: Sequence[str]) -> list[Registration]:
    """The chosen registrations whose code is in the wheel's headers."""
    if in_headers := [entry for entry in load_catalog().registrations(op) if entry.recipe]:
        return with_dtypes(in_headers, dtypes)
    raise no_source_error(op)
