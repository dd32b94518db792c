"""Finds a function of the wheel by its qualified C++ name."""

import re
from dataclasses import dataclass

from tfnative_dbg.catalog import stock
from tfnative_dbg.environment.wheel import find_wheel
from tfnative_dbg.errors import Error


@dataclass(frozen=True)
class Function:
    name: str
    # Base names of the files that may hold its code, the likeliest first.
    files: list[str]
    # It is inline or a template, so other files may have their own copies.
    is_inline: bool


def plain_name(signature: str) -> str:
    """A demangled name without parameters, template arguments or the return type."""
    text = signature.replace("(anonymous namespace)::", "").replace("[abi:cxx11]", "")
    while (shorter := re.sub(r"(?<!operator)(<[^<>]*>|\([^()]*\))( const)?", "", text)) != text:
        text = shorter
    return re.sub(r"^[^(]*?(?<!operator) (?=\S+$)", "", text)


def lookup(name: str) -> list[Function]:
    """The functions whose qualified names end with this one."""
    wanted = plain_name(name).removeprefix("::")
    last = wanted.rpartition("::")[2].removeprefix("~")
    found: dict[str, list[stock.Symbol]] = {}
    for library in stock.libraries() if last else ():
        scope = wanted.split("::")[-2:][0]
        symbols = library.containing(f"{len(last)}{last}")
        symbols = [each for each in symbols if each.is_function and scope in each.name]
        readable = stock.demangled(each.name for each in symbols)
        for each in symbols:
            if f"::{(plain := plain_name(readable[each.name]))}".endswith(f"::{wanted}"):
                found.setdefault(plain, []).append(each)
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
