"""Decides what of a module runs, and binds the rest to the stock build."""

import re
from collections import defaultdict
from pathlib import Path

from tfnative_dbg.builder.manifest import Jump, RedirectedFile
from tfnative_dbg.builder.redirect.ir import Definition, Module, reachable
from tfnative_dbg.builder.redirect.twins import JUMP_BYTES, StockFile, full_build
from tfnative_dbg.catalog.stock import ANCHORS, Symbol
from tfnative_dbg.environment.cache import digest
from tfnative_dbg.environment.native_code import qualified_name
from tfnative_dbg.errors import Error

# OpDefBuilderWrapper::operator(), which ends every REGISTER_OP.
_REGISTER_OP = "_ZN10tensorflow11register_op19OpDefBuilderWrapperclEv"
_OFFER_OP = """\
declare void @tfndbg_offer_op(ptr, ptr)
define internal void @tfndbg.offer_op(ptr %wrapper) {{
  call void @tfndbg_offer_op(ptr %wrapper, ptr @{counter})
  ret void
}}"""
_MOST_NAMED = 8
_ZERO = re.compile(r"zeroinitializer|null|undef|0")


def _ours(name: str) -> str:
    """Our definition must not take an anchor's name, or every distance would be from our copy."""
    return f"@{name}.ours" if name in ANCHORS else f"@{name}"


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


class Rewrite:
    def __init__(self, module: Module, source: Path) -> None:
        self._module, self._source = module, source
        self._definitions = module.definitions
        self._stock = StockFile(module, source.name)
        self._written_here = module.written_in(source.name)
        self._statics = self._stock.statics()
        self._functions = self._stock.functions(self._written_here)
        # The names that stand for a stock symbol, and whose own definitions are dropped.
        self._bound = self._statics.twins | self._stock.shared_constants()
        self._uses = {
            name: [used for used in each.references if used in self._definitions]
            for name, each in self._definitions.items()
            if name not in self._bound
        }
        self._initialisers = self._find_initialisers()
        self._link_statics_to_initialisers()
        self._left_stock: dict[str, list[str]] = {}

    def _readable(self, name: str) -> str:
        text = qualified_name(self._stock.readable[self._definitions[name].symbol])
        return re.sub(r"(\$_\d+|'lambda\d*')(::operator)?", "(lambda)", text)

    def _leave_stock(self, name: str, reason: str) -> None:
        names = self._left_stock.setdefault(reason, [])
        readable = "REGISTER_OP" if "_cxx_global" in name else self._readable(name)
        if readable not in names:
            names.append(readable)

    def _find_initialisers(self) -> list[Definition]:
        """One function for each variable, in the order in which they run."""
        found = []
        if table := self._definitions.get("llvm.global_ctors"):
            for name in self._uses[table.name]:
                parts = self._uses[name] if "_GLOBAL__" in name else [name]
                found += [self._definitions[part] for part in parts]
        return [each for each in found if each.kind == "function"]

    def _link_statics_to_initialisers(self) -> None:
        """An initialiser runs only if it makes a static that the wheel lacks and our code uses.

        A variable is declared before it is used, so it belongs to the first one that names it.
        """
        seen = set()
        for initialiser in self._initialisers:
            named = [self._definitions[name] for name in self._uses[initialiser.name]]
            made = [
                each.name
                for each in named
                if each.kind == "global"
                and each.name not in seen
                and _ZERO.fullmatch(self._module.size_and_value(each)[1])
            ]
            seen.update(made)
            own = [name for name in made if name not in self._bound]
            for name in own:
                if own == made:
                    self._uses[name].append(initialiser.name)
                else:
                    self._statics.doubts[name] = "is initialised together with a stock static"

    def _unusable(self, roots: list[str]) -> set[str]:
        """What depends on a static that could not be matched. Stock functions take its place."""
        entries = self._functions.twins
        users = defaultdict(list)
        for name, uses in self._uses.items():
            # Callers of an entry can call the stock function instead. An alias is the same code.
            for used in uses:
                if used not in entries or self._definitions[name].kind == "alias":
                    users[used].append(name)
        unusable: set[str] = set()
        for static, doubt in self._statics.doubts.items():
            affected = reachable([static], users) - unusable
            unusable |= affected
            for name in (name for name in roots if name in affected and name != static):
                self._leave_stock(name, f"uses {self._readable(static)}, which {doubt}")
        for name in unusable & self._definitions.keys():
            each = self._definitions[name]
            twin = entries.pop(name, None) or (not each.is_internal and self._stock.twin(each))
            if twin and each.is_code:
                self._bound[name] = twin
                del self._uses[name]
        return unusable

    def _op_registrations(self) -> list[str]:
        """The initialisers of REGISTER_OP. They run, but only offer their shape functions."""
        callers = {
            name
            for name, each in self._definitions.items()
            if each.linkage == "linkonce_odr" and _REGISTER_OP in each.references
        }
        for name in callers:
            # Each file's copy is given that file's counter, so the linker must not merge them.
            self._definitions[name].make_internal()
        return [each.name for each in self._initialisers if callers.intersection(each.references)]

    def _address_of(self, symbol: Symbol) -> str:
        return f"getelementptr (i8, ptr @{symbol.anchor.name}, i64 {symbol.distance})"

    def _declare_anchors(self) -> None:
        for anchor in {symbol.anchor for symbol in self._bound.values()}:
            if not self._module.declares(anchor.name):
                storage = "thread_local global" if anchor.is_thread_local else "global"
                self._module.add(f"@{anchor.name} = external {storage} [0 x i8]")

    def _jumps(self, table: str, counter: str) -> list[Jump]:
        by_address = {
            (twin.library, twin.address): (name, twin)
            for name, twin in self._functions.twins.items()
        }
        for name in self._functions.twins:
            if self._definitions[name].kind == "function":
                count = f"%tfndbg.calls = atomicrmw add ptr @{counter}, i64 1 monotonic"
                self._definitions[name].start_with(count)
        pointers = ", ".join(f"ptr {_ours(name)}" for name, _ in by_address.values())
        self._module.add(f"@{table} = constant [{len(by_address)} x ptr] [{pointers}]")
        self._module.add(f"@{counter} = global i64 0, align 8")
        return [
            {
                "function": self._readable(name),
                "library": twin.library.number,
                "anchor": twin.anchor.name,
                "distance": twin.distance,
                "code": twin.library.read(twin.address, JUMP_BYTES).hex(),
            }
            for name, twin in by_address.values()
        ]

    def run(self) -> tuple[str, RedirectedFile]:
        ops = self._op_registrations()
        # Another file of the same library may use what is public.
        public = [
            name
            for name, each in self._definitions.items()
            if each.linkage == "external" and each.is_code
        ]
        public += [
            name
            for name, each in self._definitions.items()
            if each.linkage == "external" and not name.startswith(("llvm.", "_ZT"))
            if not each.is_code and not self._stock.twin(each)
        ]
        roots = list(dict.fromkeys([*self._functions.twins, *ops, *public]))
        unreached = self._written_here - reachable(roots, self._uses)
        unusable = self._unusable(roots)
        kept = reachable(set(roots) - unusable, self._uses) - self._bound.keys()

        for name, doubt in self._functions.doubts.items():
            self._leave_stock(name, doubt)
        for name in sorted(unreached):
            if self._definitions[name].is_internal and "_cxx_global" not in name:
                self._leave_stock(name, "reached only from a static initialiser")
        left = [f"{_some(names)}: {reason}" for reason, names in self._left_stock.items()]
        if not self._functions.twins and not kept.intersection(ops):
            raise Error(
                f"{self._source.name} has no function that can be redirected"
                + "".join(f"\n  {line}" for line in left),
                f"keep the wheel's names and signatures; {full_build(self._source.name)}",
            )

        key = digest(str(self._source))
        table, counter = f"tfndbg_entries_{key}", f"tfndbg_calls_{key}"
        jumps = self._jumps(table, counter)
        run = [each.name for each in self._initialisers if each.name in kept]
        rows = ", ".join(f"{{i32, ptr, ptr}} {{i32 65535, ptr @{name}, ptr null}}" for name in run)
        self._module.add(
            f"@llvm.global_ctors = appending global [{len(run)} x {{i32, ptr, ptr}}] [{rows}]"
        )
        self._declare_anchors()
        replaced = {name: self._address_of(symbol) for name, symbol in self._bound.items()}
        replaced |= {name: _ours(name) for name in kept.intersection(ANCHORS)}
        if ops:
            self._module.add(_OFFER_OP.format(counter=counter))
            replaced[_REGISTER_OP] = "@tfndbg.offer_op"
        return self._module.text(kept, replaced), {
            "source": str(self._source),
            "table": table,
            "counter": counter,
            "jumps": jumps,
            "left_stock": left,
        }
