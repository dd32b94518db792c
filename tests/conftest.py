import multiprocessing
import os
import signal
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import pytest
from commands import stop_cached_bazel
from hypothesis import settings

# oneDNN is the default only on some CPUs. The tests should not depend on which this is.
os.environ |= {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "1"}
os.environ.pop("TFNDBG_SOURCE", None)
# See quick_exit.pth.
os.environ["_TFNDBG_QUICK_EXIT"] = "1"
# So that no `next:` line with --source upstream can reach the real repository.
os.environ["GIT_ALLOW_PROTOCOL"] = "file"
# A run started with `&` or nohup ignores these, and so would every job that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tensorflow", "pytest"])


def _outcome(test, arguments):
    # A test that hangs in a kernel cannot be interrupted in any other way.
    signal.alarm(900)
    try:
        test(**arguments)
    except pytest.fail.Exception as failure:
        raise AssertionError(str(failure)) from None
    except pytest.skip.Exception as skip:
        return skip.msg
    return None


def pytest_pyfunc_call(pyfuncitem):
    """A fork of a process that has only imported TensorFlow starts in no time."""
    if not pyfuncitem.get_closest_marker("fresh"):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
    with ProcessPoolExecutor(1, _FORKS) as process:
        if skipped := process.submit(_outcome, pyfuncitem.obj, arguments).result():
            pytest.skip(skipped)
    return True


def pytest_collection_modifyitems(items):
    """The slowest file goes first, so that no worker is left alone with it at the end."""
    counts = Counter(item.path for item in items)
    items.sort(key=lambda item: (item.path.name != "test_wheels.py", -counts[item.path]))


def pytest_sessionfinish(session):
    if not hasattr(session.config, "workerinput"):
        stop_cached_bazel(sys.executable)


@pytest.fixture(scope="module")
def browser():
    from browser import chromium

    with chromium() as launched:
        yield launched
