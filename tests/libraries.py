"""Builds a library against the wheel without our rules, as its maker would."""

import subprocess

from tfnative_dbg.environment import cache, settings
from tfnative_dbg.environment.compiler import clang_command, standard_library_flags
from tfnative_dbg.environment.wheel import find_wheel

_FLAGS = "-std=c++17 -O1 -DNDEBUG -Wall -Werror -Wno-deprecated-declarations -shared -fPIC"


def compiler():
    return [*clang_command(), "-fuse-ld=lld", *standard_library_flags()]


def built(name, files, *flags):
    """Cached. `files` are its sources and its headers."""
    wheel = find_wheel()

    def build(folder):
        sources = [file for file in files if file.suffix == ".cc"]
        words = [*_FLAGS.split(), *flags, "-isystem", wheel.include, *sources, *wheel.libraries]
        subprocess.run([*compiler(), *words, "-o", folder / name], check=True)

    key = cache.digest(wheel.identity, cache.digest_files(files), flags)
    return cache.ensure(settings.cache_dir() / "tests" / key, f"building {name}", build) / name
