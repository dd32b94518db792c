"""TensorFlow's GrpcDebugWrapperSession, on the native hook."""

from collections.abc import Callable
from typing import Any

from tensorflow.python.debug.wrappers import framework

from tfnative_dbg.errors import Error
from tfnative_dbg.stream import addresses
from tfnative_dbg.watch.options import Options
from tfnative_dbg.watch.run import Run


class GrpcDebugWrapperSession(framework.NonInteractiveDebugWrapperSession):  # type: ignore[misc]
    """Streams the tensors of a session's runs. It adds no node to the graph."""

    # The base's __del__ reads it, even if __init__ raised.
    _sess: Any = None
    _watch: Run | None = None

    def __init__(
        self,
        sess: Any,
        grpc_debug_server_addresses: str | list[str],
        watch_fn: Callable[[Any, Any], Any] | None = None,
        thread_name_filter: str | None = None,
        log_usage: bool = True,
    ) -> None:
        self._urls = addresses.normalized(grpc_debug_server_addresses)
        super().__init__(sess, watch_fn, thread_name_filter)
        options = Options(
            "full", stream=self._urls, thread_name_filter=thread_name_filter, selective=True
        )
        # As in the stock wrapper, whole values go by default.
        chosen = watch_fn or (lambda *_: framework.WatchOptions())
        self._watch = Run(None, options, None, chosen, only_asked=True)

    def prepare_run_debug_urls(self, fetches: Any, feed_dict: Any) -> list[str]:
        return self._urls

    def on_run_start(self, request: Any) -> Any:
        return framework.OnRunStartResponse(framework.OnRunStartAction.NON_DEBUG_RUN, [])

    def run(self, fetches: Any, feed_dict: Any = None, *args: Any, **kwargs: Any) -> Any:
        assert self._watch and self._watch._writer.watch_filter
        with self._watch._writer.watch_filter.run(fetches, feed_dict):
            return super().run(fetches, feed_dict, *args, **kwargs)

    def invoke_node_stepper(self, *_: Any, **__: Any) -> None:
        raise Error(
            "TensorFlow has dropped the node stepper",
            "step from the server's side: dbg.serve(pause=True).wait_for_worker().step()",
        )

    def close(self) -> None:
        if self._watch:
            self._watch.stop()
        super().close()

    def __del__(self) -> None:
        if self._watch:
            self._watch.stop()
        super().__del__()
