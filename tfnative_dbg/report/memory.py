"""A finding's memory figures, in words."""

from tfnative_dbg.findings.memory.holders import size_text
from tfnative_dbg.findings.model import Finding


def memory_facts(finding: Finding) -> list[tuple[str, str]]:
    if not (memory := finding["memory"]) or memory["peak_bytes"] is None:
        return []
    said = f"peak {size_text(memory['peak_bytes'])} on the host"
    if (per_step := memory["bytes_per_step"]) is not None:
        said += f", {size_text(per_step)} more with each step" if per_step else ", flat over steps"
    return [("memory", said)]
