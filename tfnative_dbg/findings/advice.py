"""The commands that `next:` lines give. Each must run as printed, with the recorded run's flags."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

from tfnative_dbg.environment import settings, user_code
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.metadata import Metadata
from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.process import ProcessRecording

GUARD_FLAG = "--sanitize=guard"
_KERNEL_FLAG = re.compile(r"--(debug|source|dtypes|printf|sanitize|include|copt|linkopt)=")
_WHEEL_LIBRARY = re.compile(r"libtensorflow|(lib)?_pywrap")
# The options of a watch that `tfndbg run` spells the same, and their defaults. Streaming is left
# out, since its server may be gone.
_WATCH_OPTIONS: dict[str, object] = {
    "ops": [],
    "nodes": [],
    "every": 1,
    "max_mb": 256,
    "allow": [],
    "keep_inputs": [],
    "stop_on_nan": False,
    "hash": False,
    "compare": None,
    "forward_logs": False,
    "watch_fn": None,
    "thread_name_filter": None,
    "hang_after": None,
    "exit_on_hang": False,
}


def is_launched(metadata: Metadata) -> bool:
    """Whether `tfndbg run` made the recording. If not, advice on a watch is for dbg.watch()."""
    return len(metadata.get("command", [])) > 1


def is_in_wheel(node: Node) -> bool:
    """Whether the stock kernel ran, and not a rebuilt one or one from the user's own library."""
    return not node.library or bool(_WHEEL_LIBRARY.match(PurePath(node.library).name))


def only_kernel_flags(words: Sequence[str]) -> list[str]:
    """A recording may come from anyone, and must not slip in a flag such as --ex."""
    return [word for word in words if _KERNEL_FLAG.match(word)]


def run_flags(metadata: Metadata) -> list[str]:
    """The kernel flags of the command line. The first release recorded only the sanitizers."""
    sanitize = [f"--sanitize={name}" for name in metadata.get("sanitize", [])]
    return only_kernel_flags(metadata.get("kernel_flags", sanitize))


def without_sanitizers(flags: Sequence[str]) -> list[str]:
    return [flag for flag in flags if not flag.startswith("--sanitize=")]


def source_flags(flags: Sequence[str]) -> list[str]:
    """What to add to `flags` so that they have TensorFlow's source."""
    known = os.environ.get(settings.SOURCE) or any(flag.startswith("--source") for flag in flags)
    return [] if known else ["--source", "upstream"]


def rebuilding_flags(part: ProcessRecording, node: Node, metadata: Metadata) -> list[str]:
    """The flags that built this node's kernel. Empty if it is stock, or if they are not known."""
    for swap in part.process.get("swapped", []):
        if swap["op"] == node.ran_as and (swap["library"] == node.library or not node.file):
            # A swap has flags of its own if the script made it, with dbg.swap().
            flags = only_kernel_flags(swap.get("flags", [])) or run_flags(metadata)
            if any(flag.startswith("--debug=") for flag in flags):
                return flags
    return []


def library_flags(node: Node) -> list[str]:
    """The flags with which a replay loads a custom op's library as it is. Empty for other ops."""
    is_custom = not (is_in_wheel(node) or node.file) and "CPU:" in node.device
    return [f"--debug={node.library}", GUARD_FLAG] if is_custom else []


def _watch_flags(metadata: Metadata) -> Iterator[str]:
    if (level := metadata.get("level", "check")) != "check":
        yield f"--watch={level}"
    yield from (f"--no-{name}" for name in ("xla", "rerun") if not metadata.get(name, True))
    yield from (f"--vlog={file}={level}" for file, level in metadata.get("vlog", {}).items())
    for name, default in _WATCH_OPTIONS.items():
        flag, value = f"--{name.replace('_', '-')}", metadata.get(name, default)
        if value is True and default is False:
            yield flag
        elif isinstance(value, list | tuple):
            yield from (f"{flag}={each}" for each in value)
        elif value != default:
            yield f"{flag}={value}"


def _is_here(folder: str) -> bool:
    with contextlib.suppress(OSError):
        return os.path.samefile(folder, os.curdir)
    return False


def command_for(metadata: Metadata, command: str, *words: str) -> str | None:
    """Runs the recorded script again with `words` added. None if `tfndbg run` did not start it.

    To change one of the run's options, change it in `metadata`.
    """
    if not is_launched(metadata):
        return None
    flags = run_flags(metadata)
    if metadata.get("keep_optimizers"):
        flags.append("--keep-optimizers")
    if command == "run":
        flags += _watch_flags(metadata)
    elif GUARD_FLAG in flags:
        flags += (f"--allow={each}" for each in metadata.get("allow", ()))
    line = shlex.join(["tfndbg", command, *flags, *words, *metadata["command"][1:]])
    folder = metadata.get("cwd", os.curdir)
    return line if _is_here(folder) else f"cd {shlex.quote(folder)} && {line}"


def under_guard(metadata: Metadata) -> str:
    """Runs the recorded script again, with the guard in place of its sanitizers."""
    changed: Metadata = {"kernel_flags": [*without_sanitizers(run_flags(metadata)), GUARD_FLAG]}
    if metadata.get("level") == "off":
        changed["level"] = "check"
    return command_for(metadata | changed, "run") or 'watch again with sanitize="guard"'


def replayed_script(metadata: Metadata) -> Path | None:
    """The script that `tfndbg replay` wrote, if this is the recording of a replay."""
    script = Path(metadata.get("cwd", ""), metadata.get("command", [""])[-1])
    return script if script.parts[-2:] == ("replay", "replay.py") else None


def find_node(
    parts: Sequence[ProcessRecording], ran_as: str | None, name: str | None
) -> tuple[ProcessRecording, Node] | None:
    nodes = ((part, node) for part in parts for node in part.nodes.values())
    named = (each for each in nodes if (each[1].ran_as, each[1].name) == (ran_as, name))
    # If only some dtypes were rebuilt, an eager op's name stands for both kinds of kernel.
    return min(named, key=lambda each: is_in_wheel(each[1]), default=None)


def _stop_flags(folder: Folder, ran_as: str, name: str) -> list[str]:
    if not name:
        return ["--break", ran_as] if ran_as else []
    found = find_node(folder.parts, ran_as, name)
    if found and (flags := rebuilding_flags(*found, folder.metadata)):
        carried = run_flags(folder.metadata)
        return [*([] if flags == carried else flags), "--break", ran_as]
    # This needs no source, and leaves oneDNN and Grappler on, so the same kernel runs.
    return ["--break-node", name, "--ex", "tf op"]


def gdb_command(folder: Folder, ran_as: str = "", node: str = "", flags: Sequence[str] = ()) -> str:
    """Runs the script under gdb, and stops at the node if one is given. A crash stops by itself."""
    words = [*flags, *_stop_flags(folder, ran_as, node)]
    if command := command_for(folder.metadata, "gdb", *words):
        return command
    if core := folder.metadata.get("core"):
        return shlex.join(["tfndbg", "gdb", "--core", core, "--ex", "tf op"])
    for script in (part.process.get("script") for part in folder.parts):
        # A notebook's first argument is ipykernel's launcher.
        is_script = script and script[0].endswith(".py") and "-packages/" not in script[0]
        if script and is_script and user_code.is_users(script[0]):
            command = shlex.join(["tfndbg", "gdb", *words, *script])
            return f"if the script names the watch's folder, choose a new one; then run: {command}"
    return "attach to the process with `tfndbg gdb --pid`, and then run that code again"
