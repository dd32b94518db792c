"""What follows a replay: the source, then ASAN, and at last the whole script with the fix."""

import shlex
from pathlib import Path

from tfnative_dbg.catalog.registrations import load_catalog
from tfnative_dbg.errors import Error, notice
from tfnative_dbg.findings import advice
from tfnative_dbg.findings.crash.guard import UNINITIALIZED
from tfnative_dbg.kernels import sanitizers
from tfnative_dbg.kernels.choice import Choice
from tfnative_dbg.recording import metadata
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.replay.choice import Replay, choose
from tfnative_dbg.report.summary import findings

CRASHES = ("crash", "sanitizer")


def _lacks_source(replay: Replay, kernels: Choice) -> bool:
    is_stock = replay.ran_as in load_catalog()
    return is_stock and not (kernels.kernels or kernels.can_rebuild(replay.ran_as))


def _is_unwritten(replay: Replay) -> bool:
    report = replay.finding["sanitizer"]
    return bool(report and report["error"] == UNINITIALIZED)


def _under_asan(replay: Replay, kernels: Choice) -> str:
    """The guard stays where ASAN sees less: in a library as it is, and for unwritten values."""
    flags = kernels.as_flags()
    if _lacks_source(replay, kernels):
        flags += advice.source_flags(flags)
    if not (
        sanitizers.compiled(kernels.flags.sanitize) or kernels.op_library or _is_unwritten(replay)
    ):
        flags = [*(flag for flag in flags if flag != advice.GUARD_FLAG), "--sanitize=address"]
    return shlex.join(["tfndbg", "replay", str(replay.path), *flags])


def after_debugger(path: Path, kernels: Choice, debugger: str) -> str | None:
    """`kernels` are those that the debugger ran."""
    if (replay := choose(path)).is_step:
        return None
    if _lacks_source(replay, kernels):
        flags = [*kernels.as_flags(), *advice.source_flags([])]
        return shlex.join(["tfndbg", debugger, "--replay", str(path), *flags])
    if _is_unwritten(replay) and kernels.kernels:
        return f"make the kernel write all of its output, then run: {_under_asan(replay, kernels)}"
    return _under_asan(replay, kernels) if replay.finding["kind"] in CRASHES else None


def _first_run(recording: Path) -> metadata.Metadata:
    """That of the user's own script, if `recording` is of a replay. Empty if it is gone."""
    seen = set()
    while recording not in seen:
        seen.add(recording)
        try:
            run = metadata.read(recording)
        except Error:
            break
        if not (script := advice.replayed_script(run)):
            return run
        recording = script.parent.parent
    return {}


def _whole_script(replay: Replay, kernels: Choice) -> str:
    run, flags = _first_run(replay.script.parent.parent), kernels.as_flags()
    # Without the optimisers, the script might not reach the kernel that was mended.
    # The replay's sanitizers may be rivals of the first run's.
    earlier = advice.without_sanitizers(advice.run_flags(run))
    run |= {"kernel_flags": [*dict.fromkeys([*earlier, *flags])]}
    command = advice.command_for(run | {"keep_optimizers": True}, "run")
    return command or f"run your script with: tfndbg run {shlex.join(flags)} --keep-optimizers"


def after_replay(replay: Replay, kernels: Choice, recording: Path) -> None:
    """Says so if the crash did not recur. If it did, the report has the next step."""
    if replay.finding["kind"] not in CRASHES:
        return
    folder = Folder(recording)
    errors = [each for each in findings(folder) if each["severity"] == "error"]
    ran = any(node.ran_as == replay.ran_as for part in folder.parts for node in part.nodes.values())
    # An error that names no op is the replay's own, such as an interrupt.
    if not ran or any(each["kind"] in CRASHES or not each["op"] for each in errors):
        return
    how = f"now {errors[0]['message']}" if errors else f"{replay.ran_as} ran to its end"
    is_changed = kernels.kernels or kernels.op_library
    if not (is_changed or replay.finding["fuzz"]):
        first = _first_run(replay.script.parent.parent)
        in_gdb = advice.command_for(first, "gdb") if first.get("guard") else None
        how += f", so earlier code may be at fault\nnext: {in_gdb or advice.under_guard(first)}"
    # Without a sanitizer, a bad access may only have been lucky this time.
    elif not (is_changed and kernels.flags.sanitize):
        how += f"\nnext: {_under_asan(replay, kernels)}"
    elif not replay.finding["fuzz"]:
        how += f"\nnext: {_whole_script(replay, kernels)}"
    notice(f"the crash did not recur: {how}")
