"""Tells the hook what a watch_fn and a thread filter choose, run by run."""

import contextlib
import pkgutil
import re
import threading
from collections.abc import Callable, Iterator
from typing import Any

from tensorflow.python.client.session import BaseSession
from tensorflow.python.debug.wrappers.framework import WatchOptions
from tensorflow.python.eager.context import Context

from tfnative_dbg.errors import Error
from tfnative_dbg.recording.names import function_name
from tfnative_dbg.watch import _hooks
from tfnative_dbg.watch.python_hooks.patches import Patches

WatchFn = Callable[[Any, Any], Any]
# As Choice, in native/hook/hook.h.
Choice = tuple[int, str, str, str]
_NOTHING, _HEALTH, _VALUES = (0, "", "", ""), (1, "", "", ""), (2, "", "", "")
_ALL_OTHERS = 0


def _choice_of(chosen: Any) -> Choice:
    if chosen is None or chosen is False:
        return _NOTHING
    if chosen is True:
        return _HEALTH
    options = WatchOptions(*chosen) if isinstance(chosen, tuple) else chosen
    if not isinstance(options, WatchOptions):
        raise TypeError(f"watch_fn gave {chosen!r}, and not WatchOptions, a tuple, a bool or None")
    patterns = (
        options.node_name_regex_allowlist,
        options.op_type_regex_allowlist,
        options.tensor_dtype_regex_allowlist,
    )
    nodes, ops, dtypes = (pattern or "" for pattern in patterns)
    level, *_ = _VALUES if "DebugIdentity" in str(options.debug_ops) else _HEALTH
    return level, nodes, ops, dtypes


def named(name: str) -> WatchFn:
    try:
        found: WatchFn = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise Error(f"cannot import {name}: {error}", "give --watch-fn MODULE:FUNCTION") from error
    if not callable(found):
        raise Error(f"{name} is not a function", "give --watch-fn MODULE:FUNCTION")
    return found


class WatchFilter:
    """With `only_asked`, only what runs inside `with self.run(...)` is watched."""

    def __init__(
        self, handle: int, watch_fn: WatchFn | None, thread_filter: str | None, only_asked: bool
    ) -> None:
        self._handle, self._watch_fn, self._only_asked = handle, watch_fn, only_asked
        self._thread_names = re.compile(thread_filter or "")
        self._eager = _NOTHING
        self._in_run = threading.local()
        self._open = True
        self.next_eager_step()

    def _send(self, thread: int, choice: Choice) -> None:
        try:
            if self._open:
                _hooks.choose(self._handle, thread, *choice)
        except ValueError as error:
            remedy = "keep to the syntax that Python and ECMAScript share"
            raise Error(f"cannot use watch_fn's patterns {choice[1:]}: {error}", remedy) from None

    def _asked(self, fetches: Any, feeds: Any) -> Choice:
        return _choice_of(self._watch_fn(fetches, feeds)) if self._watch_fn else _HEALTH

    def _send_eager_choice(self, thread: threading.Thread, native_id: int) -> None:
        self._send(native_id, self._eager if self._thread_names.match(thread.name) else _NOTHING)

    def next_eager_step(self) -> None:
        self._eager = _NOTHING if self._only_asked else self._asked(None, None)
        self._send(_ALL_OTHERS, _NOTHING if self._thread_names.pattern else self._eager)
        for thread in threading.enumerate():
            if thread.native_id:
                self._send_eager_choice(thread, thread.native_id)

    @contextlib.contextmanager
    def run(self, fetches: Any, feeds: Any) -> Iterator[None]:
        thread, native_id = threading.current_thread(), threading.get_native_id()
        if not self._open or getattr(self._in_run, "is_set", False):
            yield
            return
        self._send(
            native_id,
            self._asked(fetches, feeds) if self._thread_names.match(thread.name) else _NOTHING,
        )
        self._in_run.is_set = True
        try:
            yield
        finally:
            self._in_run.is_set = False
            self._send_eager_choice(thread, native_id)

    def close(self) -> None:
        self._open = False

    def install(self, patches: Patches) -> None:
        def start_thread(stock: Callable[..., None], thread: threading.Thread) -> None:
            self._send_eager_choice(thread, threading.get_native_id())
            stock(thread)

        def call_function(
            stock: Callable[..., Any], context: Any, name: bytes, *args: Any, **kwargs: Any
        ) -> Any:
            with self.run(function_name(name.decode()), None):
                return stock(context, name, *args, **kwargs)

        def run_session(
            stock: Callable[..., Any],
            session: Any,
            fetches: Any,
            feed_dict: Any = None,
            *args: Any,
            **kwargs: Any,
        ) -> Any:
            with self.run(fetches, feed_dict):
                return stock(session, fetches, feed_dict, *args, **kwargs)

        patches.callback(self.close)
        if not self._only_asked:
            patches.wrap(threading.Thread, "_bootstrap_inner", start_thread)
            patches.wrap(Context, "call_function", call_function)
            patches.wrap(BaseSession, "run", run_session)
