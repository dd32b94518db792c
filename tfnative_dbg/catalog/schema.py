"""The JSON that dump.py prints, and the catalog that is made of it for the cache."""

from typing import TypedDict

# The allowed values of each constrained attribute. Dtypes are given by name.
Constraints = dict[str, list[str | int]]


class DumpedRegistration(TypedDict):
    class_name: str
    file: str | None
    constraints: Constraints
    label: str
    # The serialized KernelDef, in hex.
    kernel_def: str


class Dump(TypedDict):
    registrations: dict[str, list[DumpedRegistration]]
    makes_handle: dict[str, bool]
    onednn_switch: int | None


class StoredRecipe(TypedDict):
    namespace: str
    headers: list[str]
    contracts: bool


class StoredRegistration(DumpedRegistration):
    recipe: StoredRecipe | None


class StoredCatalog(TypedDict):
    # For each op, a list of StoredRegistration as JSON text, so that a command parses only the ops
    # that it needs.
    registrations: dict[str, str]
    source_files: dict[str, str]
    python_names: dict[str, list[str]]
    makes_handle: dict[str, bool]
    onednn_switch: int | None
