"""Everything that is wrapped in TensorFlow's Python while any watch runs."""

import functools
import sys

from tfnative_dbg.watch import _hooks, observer
from tfnative_dbg.watch.python_hooks import (
    autograph,
    datasets,
    gradients,
    graphs,
    holders,
    imported,
    items,
    layers,
    peers,
    results,
    steps,
)
from tfnative_dbg.watch.python_hooks.patches import Patches

_MODULES = graphs, gradients, imported, layers, items, results, steps, peers, datasets, holders
_patches = Patches()
_users = 0


@functools.cache
def connect() -> None:
    """Raises RuntimeError if the wheel is not as the hook expects."""
    _hooks.hook_devices()
    tensors = sys.modules["tensorflow.python._pywrap_tfe"].__file__ or ""
    _hooks.connect(
        autograph.describe_line, observer.on_news, tensors.encode(errors="surrogateescape")
    )


def _release() -> None:
    global _users
    if (_users := _users - 1) == 0:
        _patches.close()


def hold(patches: Patches) -> None:
    """Keeps the wrappers installed until `patches` is closed."""
    global _users
    patches.callback(_release)
    if (_users := _users + 1) == 1:
        for module in _MODULES:
            module.install(_patches)
