"""Finds the twin of a definition: the stock symbol that was compiled from the same source."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from tfnative_dbg.builder.redirect.ir import Definition, Module
from tfnative_dbg.catalog import stock
from tfnative_dbg.catalog.stock import Symbol
from tfnative_dbg.errors import Error

JUMP_BYTES = 14
_PADDING = b"\xcc"
_GUARD = "_ZGV"
# How lambdas and unnamed types are demangled. Their numbers shift when the file is edited.
_NUMBERED = re.compile(r"\$_\d+|'(?:lambda|unnamed)\d*'")
# The state of one VLOG or LOG_EVERY_N statement. A second copy does no harm.
_LOG_STATE = re.compile(r"\(\) const::site$|::absl_log_internal_\w+$|::vmodule_activated$")


def full_build(file_name: str) -> str:
    return f"`tfndbg bazelrc {file_name}` prints the flags for a full build"


@dataclass
class Matches:
    twins: dict[str, Symbol] = field(default_factory=dict)
    # Why each of these could not be matched for certain.
    doubts: dict[str, str] = field(default_factory=dict)


class StockFile:
    """The stock build of the file that a module was compiled from."""

    def __init__(self, module: Module, file_name: str) -> None:
        self._module, self._file_name = module, file_name
        self._definitions = [
            each
            for each in module.definitions.values()
            if each.linkage != "private" and not each.name.startswith("llvm.")
        ]
        self._library, self._locals = self._find()
        symbols = [*(each.symbol for each in self._definitions), *self._locals]
        self.readable = stock.demangled(symbols)

    def _find(self) -> tuple[stock.StockLibrary, dict[str, Symbol]]:
        """The symbol table has only base names, and several files can have the same one."""
        own = {each.symbol for each in self._definitions if "$_" not in each.symbol}
        strong = (each for each in self._definitions if each.linkage == "external" and each.is_code)
        exported = [twin for each in strong if (twin := stock.linked(each.symbol))]

        files = stock.everywhere(self._file_name)
        if len(files) > 1 and exported:
            around = exported[0].library.files_around(exported[0])
            files = [file for file in files if file in around] or files
        candidates = [(file, file.library.locals_of(file)) for file in files]
        file, symbols = max(candidates, key=lambda each: len(own & {s.name for s in each[1]}))
        return file.library, {each.name: each for each in symbols}

    def twin(self, definition: Definition) -> Symbol | None:
        if definition.is_internal:
            return self._locals.get(definition.symbol)
        return stock.linked(definition.symbol, self._library)

    def _family(self, symbol: str) -> str:
        """The same for statics that differ only by a number, or that the optimiser split up."""
        return _NUMBERED.sub("", re.sub(r" \(\.[\w.]+\)$", "", self.readable[symbol]))

    def _doubt_about(self, variable: Definition, twin: Symbol) -> str | None:
        size, value = self._module.size_and_value(variable)
        if size != twin.size:
            return "has another size in the wheel"
        # The optimiser can turn a variable into a flag that says whether it was assigned.
        if re.fullmatch(r"-?[1-9]\d*", value) and not twin.is_thread_local:
            stored = int.from_bytes(twin.library.read(twin.address, size), "little")
            if stored != int(value) % 256**size:
                return "has another initial value in the wheel"
        return None

    def _twin_among(self, static: Definition, ours: set[str], theirs: set[str]) -> Symbol | None:
        """Picks from the statics of one family."""
        if len(ours) == len(theirs) == 1:
            # NAME.0 is the first part of a split, and all of it if the sizes agree.
            name = min(theirs).removesuffix(".0")
            if name == static.symbol or (self.is_numbered(static) and "." not in name):
                return self._locals[min(theirs)]
        # Clang gives out $_ numbers as it goes, so even equal ones prove nothing.
        return self._locals[static.symbol] if ours == theirs and "$_" not in static.symbol else None

    def statics(self) -> Matches:
        """A variable that is in neither twins nor doubts is new, or was optimised away."""
        variables = [each for each in self._definitions if each.kind == "global"]
        ours, theirs = defaultdict(set), defaultdict(set)
        for each in variables:
            ours[self._family(each.symbol)].add(each.symbol)
        for symbol in self._locals.values():
            theirs[self._family(symbol.name)].add(symbol.name)

        found = Matches()
        for each in variables:
            family, twin = self._family(each.symbol), self.twin(each)
            if each.is_internal and _LOG_STATE.search(family):
                continue
            if each.is_internal and theirs[family]:
                twin = self._twin_among(each, ours[family], theirs[family])
            if each.is_internal and theirs[family] and not twin:
                found.doubts[each.name] = (
                    "is split up, or told apart only by a number, in the wheel"
                )
            elif twin and each.is_internal and twin.library.is_read_only(twin):
                # The stock code never assigns it, so it holds no state.
                continue
            elif twin and (doubt := self._doubt_about(each, twin)):
                found.doubts[each.name] = doubt
            elif twin:
                found.twins[each.name] = twin
        by_symbol = {each.symbol: each.name for each in variables}
        for guard in (each for each in variables if each.symbol.startswith(_GUARD)):
            guarded = by_symbol.get("_Z" + guard.symbol.removeprefix(_GUARD))
            if guarded and (guarded in found.twins) != (guard.name in found.twins):
                found.twins.pop(guarded, None)
                found.doubts.setdefault(guarded, "is initialised differently in the wheel")
        return found

    def shared_constants(self) -> dict[str, Symbol]:
        """The constants whose address matters: type tags, and vtables that a watch patches."""
        shared = {}
        for each in (each for each in self._definitions if each.kind == "constant"):
            is_vtable, is_tag = each.symbol.startswith("_ZTV"), not each.symbol.startswith("_ZT")
            if not (is_vtable or (is_tag and each.linkage == "linkonce_odr")):
                continue
            if not (twin := self.twin(each)):
                continue
            if is_vtable and self._module.size_and_value(each)[0] != twin.size:
                raise Error(
                    f"{self._file_name} cannot be redirected: the {self.readable[each.symbol]} has "
                    "another size in the wheel, so a virtual call could run the wrong function",
                    f"keep its virtual functions as they were; {full_build(self._file_name)}",
                )
            slots = (self._module.definitions.get(name) for name in each.references)
            overrides = (slot for slot in slots if slot and slot.linkage == "external")
            if is_tag or (each.linkage == "external" and all(map(self.twin, overrides))):
                shared[each.name] = twin
        return shared

    def is_numbered(self, definition: Definition) -> bool:
        return bool(_NUMBERED.search(self.readable[definition.symbol]))

    def functions(self, written_here: set[str]) -> Matches:
        """The twins are the functions whose stock entry can take a jump."""
        found, internal = Matches(), {}
        for each in self._definitions:
            if not each.is_code or each.symbol.startswith(("_GLOBAL__", "__cxx_global")):
                continue
            is_public = each.linkage in ("external", "weak_odr")
            if not (is_public or each.name in written_here) or self.is_numbered(each):
                continue
            if (twin := self.twin(each)) and each.is_internal:
                internal[twin] = each.name
            elif twin:
                found.twins[each.name] = twin
            elif each.linkage == "external" and each.kind == "function":
                found.doubts[each.name] = "new, or has another signature in the wheel"
        if internal:
            # The optimiser changes how an internal function is called, unless its address is taken.
            users = [each for each in self._locals.values() if each.is_function]
            taken = self._library.address_taken(list(internal), users)
            found.twins |= {internal[twin]: twin for twin in taken}
        self._drop_unpatchable(found)
        for name, twin in found.twins.items():
            copies = stock.everywhere(twin.name) if twin.is_exported and not twin.is_weak else ()
            if any(not copy.is_exported for copy in copies):
                found.doubts[name] = "only for calls in the other library, which has its own copy"
        return found

    def _drop_unpatchable(self, found: Matches) -> None:
        sharing = defaultdict(set)
        for library in {twin.library for twin in found.twins.values()}:
            addresses = (twin.address for twin in found.twins.values() if twin.library is library)
            symbols = [each for each in library.at(addresses) if each.is_function]
            readable = stock.demangled(each.name for each in symbols)
            for each in symbols:
                sharing[library, each.address].add(readable[each.name])
        for name, twin in list(found.twins.items()):
            if twin.library.read(twin.address, JUMP_BYTES)[twin.size :].strip(_PADDING):
                found.doubts[name] = "too short for a jump"
            elif len(sharing[twin.library, twin.address]) > 1:
                found.doubts[name] = "shares its code with another function in the wheel"
            else:
                continue
            del found.twins[name]
