"""What a job waited for: a peer that never answered, or a worker missing from a collective."""

import re

from tfnative_dbg.environment.processes import is_alive
from tfnative_dbg.findings.blind_spots import some_of
from tfnative_dbg.findings.model import Finding, MissingWorker, Peer
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.in_flight import in_flight
from tfnative_dbg.recording.ops import Trait, has_trait
from tfnative_dbg.recording.process import ProcessRecording

_TASK = re.compile(r"/job:([^/]+)(?:/replica:\d+)?/task:(\d+)")


def _tasks_in(text: str) -> list[str]:
    return [f"/job:{job}/task:{index}" for job, index in _TASK.findall(text)]


def peers(part: ProcessRecording, message: str = "") -> list[Peer]:
    """The peers that the process last contacted. If `message` names some of them, only those."""
    contacts = part.details("peers")
    if not contacts:
        return []
    answered = {
        address for each in contacts if each["answered"] for address in each["peers"].values()
    }
    found: list[Peer] = [
        {"task": task or None, "address": address, "answered": address in answered}
        for task, address in contacts[-1]["peers"].items()
    ]
    return [peer for peer in found if peer["task"] in _tasks_in(message)] or found


def named(some: list[Peer]) -> str:
    return some_of(" at ".join(filter(None, [peer["task"], peer["address"]])) for peer in some)


def silence(some: list[Peer]) -> str | None:
    silent = [peer for peer in some if not peer["answered"]]
    if not silent:
        return None
    which = "from all of them" if len(silent) > 1 else "from it"
    return f"the job waited for {named(silent)}, and no answer ever came {which}".removesuffix(
        " from it"
    )


def _task(part: ProcessRecording) -> str | None:
    own = [each["own"] for each in part.details("peers") if each["own"]]
    return own[-1] if own else None


def _instances(part: ProcessRecording) -> list[tuple[int, int]]:
    calls = (call for call in in_flight(part) if has_trait(call.node.op, Trait.COLLECTIVE))
    return [(call["group_key"], call["instance_key"]) for call in calls]


def _state(part: ProcessRecording | None) -> str:
    if part is None:
        return "it has no part in this recording"
    if instances := _instances(part):
        return f"it waits on instance {instances[0][1]} instead"
    if kernels := [call for call in in_flight(part) if not call.is_step]:
        return f"it is running {kernels[-1].node.op}"
    if part.crashes or part.process.get("closed"):
        return "it crashed" if part.crashes else "it has exited"
    return (
        "it runs no kernel" if is_alive(part.process) else "it ran no kernel when it was last seen"
    )


def with_collective(found: Finding, folder: Folder) -> Finding:
    """For a hang in a collective, adds which workers wait in it and what the others are doing."""
    own = next((part for part in folder.parts if part.name == found["worker"]), None)
    if not found["collective"] or own is None:
        return found
    instance = found["collective"]["group_key"], found["collective"]["instance_key"]
    parts = {_task(part): part for part in folder.parts}
    waiting = {task for task, part in parts.items() if instance in _instances(part)} | {_task(own)}
    # An evaluator or a parameter server takes no part in collectives.
    tasks = (peer["task"] or "" for peer in peers(own))
    absent = [
        task for task in tasks if task not in waiting and re.match("/job:(worker|chief)/", task)
    ]
    missing: list[MissingWorker] = [
        {"task": task, "state": _state(parts.get(task))} for task in absent
    ]
    names = sorted(filter(None, waiting))
    message = (
        f"{found['message']}: {some_of(names) or 'this process'} waits on instance {instance[1]}"
    )
    message += "".join(f"; {each['task']} never came ({each['state']})" for each in missing)
    details = found["collective"] | {"waiting": names, "missing": missing}
    return found | {"message": message, "collective": details}
