"""What a built library depends on, other than its own sources."""

import functools
import sys

from tfnative_dbg.environment import cache
from tfnative_dbg.environment.settings import PACKAGE
from tfnative_dbg.environment.wheel import find_wheel

# The root of the files that Bazel builds: in the installed package, or else the checkout.
SOURCES = PACKAGE / "_workspace" if (PACKAGE / "_workspace").exists() else PACKAGE.parent
SOURCE_FOLDERS = ("bazel", "native")
_GENERATORS = (
    *(
        f"builder/{name}.py"
        for name in ("fuzzer", "generate", "link", "prepare", "quick_link", "repository", "stubs")
    ),
    *("catalog/headers.py", "catalog/selection.py", "probes/*.py", "sources/dtypes.py"),
    *("builder/redirect/*.py", "builder/tsan_wrappers.py", "catalog/stock.py"),
)


@functools.cache
def product_digest() -> str:
    sources = [path for folder in SOURCE_FOLDERS for path in (SOURCES / folder).rglob("*")]
    generators = [path for pattern in _GENERATORS for path in PACKAGE.glob(pattern)]
    return cache.digest_files(
        path for path in sorted(sources) + sorted(generators) if path.is_file()
    )


def hooks_interface() -> str:
    """A digest of the interface between Python and the hooks module."""
    return cache.digest_files(
        PACKAGE / "watch" / name for name in ("_hooks.pyi", "hook_options.py")
    )


def stamp() -> dict[str, str]:
    return {"wheel": find_wheel().identity, "python": sys.implementation.cache_tag}
