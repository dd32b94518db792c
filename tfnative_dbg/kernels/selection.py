"""Which of an op's registrations to rebuild."""

from collections.abc import Sequence

from tfnative_dbg.environment.wheel import find_wheel
from tfnative_dbg.errors import Error
from tfnative_dbg.kernels.catalog import Registration, load_catalog

COMMON_DTYPES = ("float32", "float64", "int32", "int64", "bool")
ALL_DTYPES = "all"
# An op is also registered for each type of its indices, which the user does not mean to choose.
_INDEX_DTYPES = {"int32", "int64"}


def _with_dtypes(registrations: list[Registration], dtypes: Sequence[str]) -> list[Registration]:
    values: dict[str, set[str]] = {}
    for registration in registrations:
        for attribute, allowed in registration.constraints.items():
            values.setdefault(attribute, set()).update(map(str, allowed))
    chosen = {
        attribute
        for attribute, allowed in values.items()
        if allowed & set(dtypes) and not (len(values) > 1 and allowed <= _INDEX_DTYPES | {"int16"})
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


def rebuildable(op: str, dtypes: Sequence[str]) -> list[Registration]:
    """Those with the asked dtypes, or the common ones, whose code is in the wheel's headers."""
    everything = load_catalog().registrations(op)
    in_headers = [registration for registration in everything if registration.recipe]
    if not in_headers:
        files = " or ".join(sorted({entry.file for entry in everything if entry.file}))
        raise Error(
            f"the code of {op} is in {files or 'an unknown file'}, which {find_wheel()} does not ship",
            f"`tfndbg which {op}` shows its kernels; only those in a header can be rebuilt",
        )
    offered = dtypes_of(in_headers)
    if ALL_DTYPES in dtypes or not offered:
        return in_headers
    if dtypes and not set(dtypes) & set(offered):
        raise Error(
            f"{op} has no kernel for {', '.join(dtypes)} that can be rebuilt",
            f"choose from {', '.join(offered)}",
        )
    return _with_dtypes(in_headers, dtypes or COMMON_DTYPES) or in_headers
