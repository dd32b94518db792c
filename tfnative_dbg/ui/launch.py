"""Starts TensorBoard in this process, on loopback."""

import importlib.util
import logging
import socket
from pathlib import Path

from tensorboard import default, program

from tfnative_dbg.errors import Error
from tfnative_dbg.stream.addresses import DEFAULT_PORT, check_port
from tfnative_dbg.ui.plugin import NAME


def _default_port() -> int | None:
    # The debug server takes its protocol from TensorFlow. Recordings open without it.
    if not importlib.util.find_spec("tensorflow"):
        return None
    try:
        socket.create_server(("127.0.0.1", DEFAULT_PORT)).close()
    except OSError:
        return 0
    return DEFAULT_PORT


def start(folder: Path, port: int | None, debugger_port: int | None) -> str:
    """Returns the tab's address."""
    check_port(port or 0)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    board = program.TensorBoard(default.get_plugins())
    board.configure(
        logdir=str(folder.absolute()),
        host="127.0.0.1",
        port=port,
        load_fast="false",
        debugger_port=_default_port() if debugger_port is None else debugger_port,
    )
    try:
        return f"{board.launch()}#{NAME}"
    except program.TensorBoardServerException as error:
        raise Error(error.msg, "choose another --port, or 0") from error
