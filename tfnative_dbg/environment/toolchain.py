"""The pinned tools. Each is installed from conda-forge when it is first needed."""

import contextlib
import shutil
import signal
import sys
from collections.abc import Coroutine
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfnative_dbg.environment import cache, settings
from tfnative_dbg.errors import Error, notice

# Unpacked, the packages take about this many times their download.
_UNPACKED_RATIO = 5


def _run_on_own_loop(work: Coroutine[Any, Any, None]) -> None:
    """On a thread of its own, since in a notebook the caller's thread already runs a loop."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    loop = asyncio.new_event_loop()
    task = loop.create_task(work)
    # The installer's threads inherit the mask and stay, and must not take a launcher's signals.
    blocked = signal.SIG_BLOCK, signal.valid_signals()
    thread = ThreadPoolExecutor(1, initializer=signal.pthread_sigmask, initargs=blocked)
    with contextlib.closing(loop), thread:
        try:
            thread.submit(loop.run_until_complete, task).result()
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(task.cancel)
            raise


@dataclass(frozen=True)
class Tool:
    name: str
    setting: str
    program: str
    packages: tuple[str, ...]

    @property
    def prefix(self) -> Path:
        return settings.cache_dir() / "tools" / f"{self.name}-{cache.digest(self.packages)[:8]}"

    def own(self) -> Path | None:
        return settings.own_tool(self.setting)

    def find(self) -> Path | None:
        return self.own() or (self.prefix / self.program if self.prefix.exists() else None)

    def require(self) -> Path:
        if found := self.find():
            return found
        if settings.offline():
            raise Error(
                f"{self.name} is not in {settings.cache_dir()}, and {settings.OFFLINE} is set",
                f"run `tfndbg doctor --install {self.name}` where there is a network and copy "
                f"the cache here, or set {self.setting} to your own",
            )
        return cache.ensure(self.prefix, f"installing {self.name}", self._install) / self.program

    def _install(self, staging: Path) -> None:
        import rattler

        downloads = staging / "downloads"

        async def install() -> None:
            records = await rattler.solve(
                [settings.channel()],
                self.packages,
                gateway=rattler.Gateway(cache_dir=downloads / "index"),
                virtual_packages=rattler.VirtualPackage.detect(),
            )
            size = sum(record.size or 0 for record in records)
            if shutil.disk_usage(staging).free < size * _UNPACKED_RATIO:
                raise cache.no_space_error()
            notice(f"installing {self.name} into {self.prefix}: {size / 1e6:.0f} MB to download")
            await rattler.install(
                records,
                staging,
                cache_dir=downloads / "packages",
                show_progress=sys.stderr.isatty(),
                alternative_target_prefix=self.prefix,
            )

        try:
            _run_on_own_loop(install())
        except Error:
            raise
        except Exception as error:  # rattler's exceptions share no other base
            if "No space left" in str(error):
                raise cache.no_space_error() from error
            raise Error(
                f"could not download {self.name} from {settings.channel()}: "
                + " ".join(str(error).split()),
                f"check the network and run `tfndbg doctor --install {self.name}`, "
                f"or set {self.setting} to your own",
            ) from error
        shutil.rmtree(downloads)


BAZEL = Tool("bazel", "TFNDBG_BAZEL", "bin/bazel-real", ("bazel ==7.7.1",))
# The wheels are built with Clang 18 and libstdc++. Later libstdc++ headers either do not compile
# with it or need a newer runtime than Debian 12 has.
CLANG = Tool(
    "clang",
    "TFNDBG_CLANG",
    "bin/clang++",
    (
        "clangxx ==18.1.8",
        "compiler-rt ==18.1.8",
        "lld ==18.1.8",
        "llvm-tools ==18.1.8",
        "libstdcxx-devel_linux-64 11.*",
        "libgcc-devel_linux-64 11.*",
        "sysroot_linux-64 ==2.28",
    ),
)
GDB = Tool("gdb", "TFNDBG_GDB", "bin/gdb", ("gdb 17.*", "python 3.11.*"))
LLDB = Tool("lldb", "TFNDBG_LLDB", "bin/lldb", ("lldb ==18.1.8", "python 3.11.*"))
NODE = Tool("node", "TFNDBG_NODE", "bin/node", ("nodejs 22.*",))

TOOLS = {tool.name: tool for tool in (BAZEL, CLANG, GDB, LLDB, NODE)}
