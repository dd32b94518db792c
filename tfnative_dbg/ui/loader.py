"""The entry point. Every TensorBoard in the environment imports it, so it imports little."""

import argparse
from typing import Any

from tensorboard.plugins import base_plugin

from tfnative_dbg.errors import Error, notice


class Loader(base_plugin.TBLoader):  # type: ignore[misc]
    def define_flags(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument_group("tfndbg").add_argument(
            "--debugger_port",
            type=int,
            metavar="PORT",
            help="Receive and step live jobs on this port of the loopback. 0 takes a free one.",
        )

    def load(self, context: Any) -> Any:
        from tfnative_dbg.ui.plugin import Plugin

        try:
            return Plugin(context.logdir, context.flags)
        except Error as error:
            # TensorBoard would log any other exception, and go on without the tab.
            notice(str(error))
            raise SystemExit(2) from error
