"""The waits and the bytes copied to the host for each training step on the test device."""

import contextlib
import os
import runpy
import sys
from pathlib import Path

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
_ROOT = Path(__file__).parent.parent
sys.path.append(str(_ROOT / "tests"))

import far  # noqa: E402

import tfnative_dbg as dbg  # noqa: E402

_STEPS = 20

if __name__ == "__main__":
    far.load()
    with contextlib.redirect_stdout(None):
        example = runpy.run_path(str(_ROOT / "examples/digits.py"))
    # Blank images and no targets keep it finite.
    batch = example["images"][:100] * 0, example["targets"][:100] * 0
    for weight in example["weights"]:
        weight.assign(0.01 * example["random"].random(weight.shape, "float32"))
    for level in (None, "record", "check", "full"):
        with dbg.watch(level) if level else contextlib.nullcontext():
            example["train_step"](*batch)
            with far.counted() as counts:
                for _ in range(_STEPS):
                    example["train_step"](*batch)
        waits, copied = counts.waits / _STEPS, counts.bytes_to_host / _STEPS
        print(f"{level or 'unwatched'}: {waits:.0f} waits, {copied:.0f} bytes")
