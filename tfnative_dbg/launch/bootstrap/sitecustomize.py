"""First on the PYTHONPATH of a launched script, and so of the Python processes that it starts."""

import contextlib
import os
import sys

sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]

# Another Python that the script starts may not have the package.
with contextlib.suppress(ImportError, SyntaxError):
    from tfnative_dbg.launch.child import await_tensorflow

    await_tensorflow()

# The site's own module of this name, if there is one, runs as it would have.
this_module = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ModuleNotFoundError:
    sys.modules["sitecustomize"] = this_module
