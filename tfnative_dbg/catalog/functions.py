"""Finds a function of the wheel by its qualified C++ name."""

from dataclasses import dataclass

from tfnative_dbg.catalog import stock
from tfnative_dbg.environment.functions import Functions, demangled
from tfnative_dbg.environment.native_code import qualified_name
from tfnative_dbg.environment.wheel import find_wheel
from tfnative_dbg.errors import Error


@dataclass(frozen=True)
class Function:
    name: str
    # Base names of the files that may hold its code, the likeliest first.
    files: list[str]
    # It is inline or a template, so other files may have their own copies.
    is_inline: bool


def lookup(name: str) -> list[Function]:
    """The functions whose qualified names end with this one."""
    found: dict[str, list[stock.Symbol]] = {}
    for library in stock.libraries():
        for each in Functions(library.path).named(name):
            plain = qualified_name(demangled(each.symbol))
            found.setdefault(plain, []).extend(library.named(each.symbol))
    if not found:
        raise Error(
            f"{find_wheel()} has no function named {name}; it may have been inlined everywhere",
            "check the spelling, or give --debug the .cc file that defines or calls it",
        )
    functions = []
    for plain, symbols in sorted(found.items()):
        strong = [each for each in symbols if not each.is_weak]
        files = (
            f.name for each in (strong or symbols)[:4] for f in each.library.files_around(each)
        )
        functions.append(Function(plain, list(dict.fromkeys(files)), is_inline=not strong))
    return functions


def resolve(name: str) -> Function:
    functions = lookup(name)
    exact = [each for each in functions if each.name == name.removeprefix("::")]
    if len(functions := exact or functions) > 1:
        names = [each.name for each in functions]
        raise Error(f"{name} could be {' or '.join(names[:6])}", f"name one, such as {names[0]}")
    return functions[0]
