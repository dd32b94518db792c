"""Notes which other processes TensorFlow connects to, and whether they ever answer."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from tensorflow.core.protobuf.tensorflow_server_pb2 import ServerDef
from tensorflow.python import pywrap_tfe
from tensorflow.python.client.session import BaseSession

from tfnative_dbg.watch import _hooks, observer
from tfnative_dbg.watch.python_hooks.patches import Patches

_CLUSTER_CALLS = (
    *("TFE_ContextSetServerDef", "TFE_ContextSetServerDefWithTimeoutAndRetries"),
    *("TFE_ContextUpdateServerDef", "TFE_EnableCollectiveOps"),
)


@contextlib.contextmanager
def _contacting(own: str | None, peers: dict[str, str]) -> Iterator[None]:
    observer.note("peers", {"own": own, "peers": peers, "answered": False})
    # Record the wait as a step, so that the watchdog sees it.
    entered = _hooks.enter_step("(connecting)", "")
    try:
        yield
    finally:
        if entered:
            _hooks.leave_step()
    observer.note("peers", {"own": own, "peers": peers, "answered": True})


def _set_up_cluster(stock: Callable[..., Any], *args: Any) -> Any:
    server = ServerDef.FromString(next(each for each in args if isinstance(each, bytes)))
    own = f"/job:{server.job_name}/task:{server.task_index}"
    tasks = {
        f"/job:{job.name}/task:{index}": address
        for job in server.cluster.job
        for index, address in sorted(job.tasks.items())
    }
    with _contacting(own, {task: address for task, address in tasks.items() if task != own}):
        return stock(*args)


def _use_session(stock: Callable[..., Any], session: Any) -> Any:
    if not session._target or getattr(session, "_tfndbg_answered", False):
        return stock(session)
    with _contacting(None, {"": session._target.decode(errors="replace")}):
        result = stock(session)
    session._tfndbg_answered = True
    return result


def install(patches: Patches) -> None:
    for name in _CLUSTER_CALLS:
        patches.wrap(pywrap_tfe, name, _set_up_cluster)
    for name in ("_extend_graph", "list_devices"):
        patches.wrap(BaseSession, name, _use_session)
