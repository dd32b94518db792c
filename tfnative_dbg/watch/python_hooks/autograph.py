"""The user's line for an eager op in code that AutoGraph has rewritten, as tf.map_fn has it do."""

import contextlib

from tensorflow.python.autograph.impl import api

from tfnative_dbg.environment import user_code

_GENERATED = "__autograph_generated_file"


def _original(file: str, number: int, function: str) -> tuple[str, int, str]:
    # Copied in one step, since another thread may be converting a function.
    for versions in list(api._TRANSPILER._cache._cache.data.values()):
        for factory in list(versions.values()):
            if factory.module.__file__ == file and factory.source_map:
                # A line that AutoGraph added has no origin of its own.
                nearest = min(factory.source_map, key=lambda each: abs(each.lineno - number))
                origin = factory.source_map[nearest]
                return origin.loc.filename, origin.loc.lineno, origin.function_name or "<lambda>"
    return file, number, function


def describe_line(file: str, number: int, function: str) -> tuple[bytes, bytes, bytes] | None:
    """For the hook. None for a line that is not the user's."""
    if _GENERATED in file:
        # On a wheel that keeps its maps elsewhere, the line that called this code is blamed.
        with contextlib.suppress(AttributeError):
            file, number, function = _original(file, number, function)
    return user_code.describe_line(file, number, function)
