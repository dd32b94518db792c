"""The tab as TensorBoard sees it: its routes, and who may call them."""

import json
import math
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tensorboard.backend.http_util import Respond
from tensorboard.plugins import base_plugin
from werkzeug.wrappers import Request

from tfnative_dbg.errors import Error
from tfnative_dbg.stream.addresses import is_loopback
from tfnative_dbg.ui import bundle, routes
from tfnative_dbg.ui.controls import Unconfirmed
from tfnative_dbg.ui.library import Library

NAME = "tfndbg"
_LARGEST_BODY = 64 << 10


def _strict(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _strict(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _json(request: Request, content: Any, code: int = 200) -> Any:
    try:
        text = json.dumps(content, allow_nan=False)
    except ValueError:
        text = json.dumps(_strict(content))
    return Respond(request, text, "application/json", code)


class Plugin(base_plugin.TBPlugin):  # type: ignore[misc]
    plugin_name = NAME

    def __init__(self, logdir: str | None, flags: Any) -> None:
        local = Path(logdir).expanduser() if logdir and "://" not in logdir else None
        self._library = Library(local, getattr(flags, "debugger_port", None))
        host = getattr(flags, "host", None) or "localhost"
        self._is_local = is_loopback(host) and not getattr(flags, "bind_all", False)
        threading.Thread(target=routes.prepare, args=[self._library], daemon=True).start()

    def is_active(self) -> bool:
        return bool(self._library.server or self._library.names())

    def frontend_metadata(self) -> Any:
        return base_plugin.FrontendMetadata(
            es_module_path="/index.js", tab_name="tfndbg", disable_reload=True
        )

    def get_plugin_apps(self) -> dict[str, Any]:
        apps = {f"/{name}": self._app(route) for name, route in routes.READING.items()}
        apps["/order"] = self._app(routes.control, changes=True)
        return apps | {"/index.js": Request.application(self._script)}

    def _script(self, request: Request) -> Any:
        try:
            code = bundle.find().read_bytes()
        except Error as error:
            shown = f"document.body.innerText = {json.dumps(f'tfndbg: {error}')}"
            code = f"export function render() {{ {shown}; }}".encode()
        return Respond(request, code, "text/javascript")

    def _refusal(self, request: Request, changes: bool) -> str | None:
        # DNS rebinding: another site can point its own host name at this address.
        if self._is_local and not is_loopback(urlsplit(f"//{request.host}").hostname or ""):
            return "open this page at localhost, or start TensorBoard with --host"
        # A browser sends this header across sites only if CORS allows it, which we never do.
        is_ours = request.method == "POST" and "X-XSRF-Protected" in request.headers
        if changes and not is_ours:
            return "only the tab itself can step a job"
        return None

    def _app(self, route: Callable[[Library, Any], Any], changes: bool = False) -> Any:
        def app(request: Request) -> Any:
            if refusal := self._refusal(request, changes):
                return _json(request, {"error": refusal}, 403)
            try:
                asked = json.loads(request.stream.read(_LARGEST_BODY)) if changes else request.args
                return _json(request, route(self._library, asked))
            except Error as error:
                # The same order with "sure" would be obeyed.
                needs_sure = isinstance(error, Unconfirmed)
                return _json(request, {"error": str(error), "needs_sure": needs_sure}, 400)
            except (LookupError, ValueError, TypeError, OverflowError, OSError) as error:
                return _json(request, {"error": f"cannot answer that: {error!r}"}, 400)

        return Request.application(app)
