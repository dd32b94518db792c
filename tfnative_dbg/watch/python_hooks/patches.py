"""Wraps parts of TensorFlow's Python for as long as a watch runs."""

import functools
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any


class Patches(ExitStack):
    def wrap(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        """`wrapper` gets the stock function, and then the arguments of the call."""
        stock = getattr(owner, name)

        @functools.wraps(stock)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            return wrapper(stock, *args, **kwargs)

        def restore() -> None:
            # If someone has wrapped our wrapper since, leave both in place.
            if getattr(owner, name) is wrapped:
                setattr(owner, name, stock)

        setattr(owner, name, wrapped)
        self.callback(restore)
