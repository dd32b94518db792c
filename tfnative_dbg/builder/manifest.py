"""The JSON files that the build's actions write."""

from typing import TypedDict


class CompileCommand(TypedDict):
    """An entry of compile_commands.json."""

    directory: str
    file: str
    arguments: list[str]


class Jump(TypedDict):
    """A stock function that is to jump to ours."""

    function: str
    # Its entry is at `distance` from the symbol `anchor`, in that one of the wheel's libraries.
    library: int
    anchor: str
    distance: int
    # The bytes that the jump replaces, in hexadecimal.
    code: str


class RedirectedFile(TypedDict):
    source: str
    # The symbols of our functions' addresses, in the order of `jumps`, and of their call count.
    table: str
    counter: str
    jumps: list[Jump]
    # "functions: reason", for those that are not redirected.
    left_stock: list[str]


class PreparedUnit(TypedDict):
    """unit.json, which the `prepare` action writes for the linking actions."""

    sanitize: list[str]
    sources: list[str]
    linkopts: list[str]
    # FILE:LINE of each probe that was requested.
    asked_probes: list[str]
    # [symbol, FILE:LINE] of each probe that was inserted into this unit's files.
    sites: list[list[str]]
    commands: list[CompileCommand]
    redirected: list[RedirectedFile]


class _AddedLater(TypedDict, total=False):
    """Keys that a library built by an earlier release lacks."""

    hooks_interface: str
    redirected: list[RedirectedFile]


class Manifest(_AddedLater):
    """NAME.so.json, beside each library."""

    stamp: dict[str, str]
    # Functors whose code is not in the library, so that it calls the wheel's.
    optimised: list[str]
    sanitize: list[str]
    sources: list[str]
    # FILE:LINE of each probe that was requested, and of those that are in the library's code.
    asked_probes: list[str]
    probes: list[str]
    commands: list[CompileCommand]
