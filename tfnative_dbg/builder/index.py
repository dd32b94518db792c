"""Lists a target's libraries, since Bazel leaves those of earlier builds in the same folder."""

import json
from pathlib import Path

from tfnative_dbg.builder.library import check_probes
from tfnative_dbg.builder.manifest import Manifest


def main(index: str, compile_commands: str, *manifest_files: str) -> None:
    manifests: list[Manifest] = [json.loads(Path(file).read_bytes()) for file in manifest_files]
    check_probes(manifests)
    Path(index).write_text(json.dumps([Path(file).stem for file in manifest_files]))
    commands = [command for manifest in manifests for command in manifest["commands"]]
    Path(compile_commands).write_text(json.dumps(commands, indent=1))
