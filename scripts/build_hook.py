"""Puts the TensorBoard tab's bundle in the wheel. If that fails, the rest still installs."""

import sys
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BundleHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # An editable install builds it when it is used, and so picks up edits.
        if version == "editable":
            return
        sys.path.insert(0, self.root)
        from tfnative_dbg.errors import Error
        from tfnative_dbg.ui import bundle

        try:
            build_data["force_include"][str(bundle.build())] = f"tfnative_dbg/ui/{bundle.NAME}"
        except Error as error:
            self.app.display_warning(f"the TensorBoard tab is left for its first use: {error}")
