"""Wraps parts of TensorFlow's Python for as long as a watch runs."""

import functools
from collections.abc import Callable
from contextlib import ExitStack
from types import ModuleType, TracebackType
from typing import Any

import wrapt

from tfnative_dbg.environment.user_code import is_ours


def _without_ours(entry: TracebackType | None) -> TracebackType | None:
    while entry and is_ours(entry.tb_frame.f_code.co_filename):
        entry = entry.tb_next
    return entry


class Patches(ExitStack):
    def wrap(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        """`wrapper` gets the stock function, and then the arguments of the call."""
        stock = getattr(owner, name)

        @functools.wraps(stock)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            try:
                return wrapper(stock, *args, **kwargs)
            except BaseException as error:
                # From Python 3.11, a bare `raise` does not put this frame back.
                error.__traceback__ = _without_ours(error.__traceback__)
                raise

        def restore() -> None:
            # If someone has wrapped our wrapper since, leave both in place.
            if getattr(owner, name) is wrapped:
                setattr(owner, name, stock)

        setattr(owner, name, wrapped)
        self.callback(restore)

    def on_import(self, module: str, action: Callable[[ModuleType], None]) -> None:
        """Calls `action` now if the module is loaded, or else if it is before this closes."""
        pending = [action]
        self.callback(pending.clear)
        wrapt.register_post_import_hook(lambda found: pending and pending.pop()(found), module)
