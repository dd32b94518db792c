"""`tfndbg fuzz` against Atheris, for the same time on the same op. Needs `pip install atheris`."""

import subprocess
import sys
import tempfile
from pathlib import Path

from fuzz import covered, fuzzed

_SECONDS = 10
_PEER = Path(__file__).with_name("atheris_peer.py")

if __name__ == "__main__":
    for op in ("Log", "Sum", "SegmentSum"):
        with tempfile.TemporaryDirectory() as scratch:
            ours = fuzzed(op, Path(scratch, "ours"), "--time", _SECONDS)["fuzz"]
            (corpus := Path(scratch, "theirs/corpus")).mkdir(parents=True)
            command = [sys.executable, _PEER, op, str(_SECONDS), corpus]
            done = subprocess.run(command, capture_output=True, text=True, cwd=scratch)
            assert done.stdout, done.stderr[-2000:]
            their_speed, their_share = map(float, done.stdout.split()[-2:])
            # Measure Atheris's coverage by running its inputs through our build, plus one mutation.
            theirs = fuzzed(op, corpus.parent, "--runs", 1)["fuzz"]
        speed = ours["inputs"] / ours["seconds"]
        print(
            f"{op}: {speed:,.0f} a second against {their_speed:,.0f}, {speed / their_speed:.1f}x;",
            f"accepted {ours['accepted'] / ours['inputs']:.0%} against {their_share:.0%};",
            f"lines {covered(ours):.0%} against {covered(theirs):.0%}",
            flush=True,
        )
