"""Fetches the C++ source of the wheel's own release from a git repository."""

import contextlib
import functools
import re
import subprocess
import sys
from pathlib import Path

from tfnative_dbg.environment import cache, settings
from tfnative_dbg.environment.wheel import find_wheel
from tfnative_dbg.errors import Error, notice
from tfnative_dbg.sources.tree import VERSION_FILES, Tree

UPSTREAM, _UPSTREAM_URL = "upstream", "https://github.com/tensorflow/tensorflow"
# The folders whose code is linked into the wheel's two libraries.
_FOLDERS = (
    *(f"tensorflow/{name}" for name in ("c", "cc", "compiler", "core", "dtensor")),
    "third_party/xla",
)
_NEEDED = (
    *(f"/{folder}/**/*.{suffix}" for folder in _FOLDERS for suffix in ("cc", "h", "inc")),
    "!*_test.cc",
    *(f"/{name}" for name in VERSION_FILES),
)
_COMMITS = "commits.txt"


def _is_upstream(source: str) -> bool:
    return source == UPSTREAM and not Path(source).is_dir()


def is_url(source: str) -> bool:
    if _is_upstream(source) or re.match(r"[\w+]+://|[\w.-]+@[\w.-]+:", source):
        return True
    return Path(source, "HEAD").is_file() and Path(source, "objects").is_dir()


def release_tag() -> str:
    return "v" + re.sub(r"(?<=\d)rc", "-rc", find_wheel().version)


def _redacted(url: str) -> str:
    return re.sub(r"(?<=://)[^/@]*@", "", url)


def _output(command: list[str], folder: Path) -> str:
    # Inside a git hook these are set, and would make our commands act on the user's repository.
    environment = settings.helper_environment()
    for name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"):
        environment.pop(name, None)
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, errors="replace", check=True
    )
    return done.stdout.strip()


def _fetch(url: str, folder: Path) -> None:
    tag = release_tag()
    notice(f"fetching the C++ source of {tag} from {_redacted(url)}")
    options = ["--depth=1", "--filter=blob:none", "--no-checkout", "--no-local", f"--branch={tag}"]
    try:
        _output(["git", "clone", *options, "--", url, "tree"], folder)
        _output(["git", "sparse-checkout", "set", "--no-cone", *_NEEDED], folder / "tree")
        _output(["git", "checkout"], folder / "tree")
        commit = _output(["git", "rev-parse", "HEAD"], folder / "tree")
        ask = "import tensorflow as tf; print(tf.version.GIT_VERSION)"
        wheel = _output([sys.executable, "-c", ask], folder).splitlines()[-1]
    except FileNotFoundError:
        raise Error("git is not installed", "install it, or give --source a folder") from None
    except subprocess.CalledProcessError as error:
        if "No space left" in error.stderr:
            raise cache.no_space_error() from None
        said = re.search(r"^fatal: (.*)|(.*)\s*\Z", error.stderr, re.MULTILINE)
        reason = _redacted(said[1] or said[2]) if said else ""
        raise Error(
            f"could not fetch {tag} from {_redacted(url)}: {reason}",
            f"give --source a repository that has the tag {tag}, or a folder",
        ) from None
    (folder / _COMMITS).write_text(f"{commit} {wheel}")


def _upstream_url() -> str:
    """With git's `insteadOf` applied, so that a mirror's clone is cached apart. Asks no server."""
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        return _output(["git", "ls-remote", "--get-url", _UPSTREAM_URL], Path("/"))
    return _UPSTREAM_URL


@functools.cache
def _notice_once(message: str) -> None:
    notice(message)


def cloned(url: str) -> Tree:
    url = _upstream_url() if _is_upstream(url) else url
    url = str(Path(url).resolve()) if Path(url).is_dir() else url
    entry = (
        settings.cache_dir()
        / "sources"
        / cache.digest(_redacted(url), find_wheel().identity, _NEEDED)
    )
    if settings.offline() and not entry.exists() and not url.startswith(("/", "file://")):
        raise Error(
            f"{_redacted(url)} has not been fetched, and {settings.OFFLINE} is set",
            "give --source a folder",
        )
    cache.ensure(entry, "fetching sources", lambda folder: _fetch(url, folder))
    commit, wheel = (entry / _COMMITS).read_text().split(maxsplit=1)
    if not commit.startswith(wheel.rpartition("-g")[2]):
        _notice_once(
            f"warning: {release_tag()} of {_redacted(url)} is commit {commit[:11]}, but the wheel "
            f"was built from {wheel}. Its kernels may differ from the wheel's."
        )
    _notice_once(f"the source of {release_tag()} is in {entry / 'tree'}; edits there are built")
    return Tree(entry / "tree")
