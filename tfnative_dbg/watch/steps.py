"""Tells the hook when a function or a session is called, which is what a step is."""

import functools
from collections.abc import Callable
from typing import Any

from tensorflow.python.client.session import BaseSession
from tensorflow.python.eager.context import Context

from tfnative_dbg import _hooks
from tfnative_dbg.recording.names import function_name


def _count_calls(owner: Any, method: str, name_of: Callable[..., str]) -> None:
    stock = getattr(owner, method)

    @functools.wraps(stock)
    def counted(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not _hooks.enter_step(name_of(*args, **kwargs)):
            return stock(self, *args, **kwargs)
        try:
            return stock(self, *args, **kwargs)
        finally:
            _hooks.leave_step()

    setattr(owner, method, counted)


@functools.cache
def count_steps() -> None:
    _count_calls(Context, "call_function", lambda name, *_, **__: function_name(name.decode()))
    _count_calls(BaseSession, "_call_tf_sessionrun", lambda *_, **__: "Session.run")
    _count_calls(BaseSession._Callable, "__call__", lambda *_, **__: "Session.run")
