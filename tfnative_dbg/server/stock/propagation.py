"""Follows NaNs and infinities through the graph of one stock client's run.

This is the counterpart of native/hook/nonfinite/propagation.h. It only establishes what happened,
and findings/nonfinite/ decides what is a fault. A client may send only some tensors. One that it
did not send is assumed to be bad, so a value stays in its call only if we saw it disappear.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from tensorflow.python.framework import op_def_registry

from tfnative_dbg.recording.graphs import producer
from tfnative_dbg.recording.layout import FlowFlag, Records, Source, Unread
from tfnative_dbg.recording.ops import Trait, has_trait
from tfnative_dbg.recording.propagation import has_nan, is_bad
from tfnative_dbg.server.stock.graph import UNKNOWN_OP, Op, consumers_in

_DATA_SOURCES = (Trait.READS_VARIABLES, Trait.GETS_NEXT, Trait.QUEUE)
# A bad output of these is no evidence that they made it.
_NEVER_BIRTHS = (Trait.FORWARDS_INPUT, Trait.MOVES, Trait.BOUNDED, Trait.INFINITE_IF_EMPTY)


def _has_any(op: str, *traits: Trait) -> bool:
    return any(has_trait(op, trait) for trait in traits)


def _can_leave_through(op: str) -> bool:
    """A result, a send, a variable's update, a queue, or a function that may hold any of those."""
    definition = op_def_registry.get(op)
    return not definition or definition.is_stateful or any(a.is_ref for a in definition.input_arg)


@dataclass(frozen=True)
class StockFlow:
    # The bad tensors that were sent, from the first up to the first NaN.
    path: tuple[str, ...]
    source: Source
    flags: FlowFlag


class Run:
    """The tensors of one run. If `ops` is not exactly its graph, every bad value may have left."""

    def __init__(self, ops: Mapping[str, Op], is_exact: bool) -> None:
        self.ops, self.is_exact = ops, is_exact
        # A loop sends a tensor many times. These keep its first record of each kind.
        self._finite: dict[str, Records] = {}
        self.bad: dict[str, Records] = {}
        self.nans: dict[str, Records] = {}
        self._not_numbers: set[str] = set()
        # (tensor, slot) for each way that the tensor, as a predicate, would send a Switch.
        self._branches: set[tuple[str, int]] = set()
        self._consumers: dict[str, list[str]] = {}
        self._outputs: dict[str, set[str]] = defaultdict(set)

    def add(self, name: str, tensor: Records) -> None:
        if producer(name) not in self.ops:
            self.is_exact = False
        if has_nan(tensor)[0]:
            self.nans.setdefault(name, tensor)
        if is_bad(tensor)[0]:
            self.bad.setdefault(name, tensor)
        elif tensor["unread"][0] == Unread.NOT_NUMBERS:
            self._not_numbers.add(name)
        elif not tensor["unread"][0]:
            self._finite.setdefault(name, tensor)
            self._branches.add((name, 0 if tensor["zero"][0] else 1))

    def op_of(self, tensor: str) -> Op:
        return self.ops.get(producer(tensor), UNKNOWN_OP)

    def record(self, tensor: str, prefer_finite: bool = False) -> Records | None:
        if prefer_finite and tensor in self._finite:
            return self._finite[tensor]
        return self.bad.get(tensor, self._finite.get(tensor))

    def is_unsent(self, tensor: str) -> bool:
        return self.record(tensor) is None and tensor not in self._not_numbers

    def has_unsent_input(self, tensor: str) -> bool:
        op = self.op_of(tensor)
        # All but one of a Merge's inputs are dead.
        if has_trait(op.type, Trait.MERGES) and any(name in self.bad for name in op.inputs):
            return False
        return op is UNKNOWN_OP or any(map(self.is_unsent, op.inputs))

    def is_born_earlier(self, tensor: str) -> bool:
        """Whether its op may only have passed on a bad value from an input that was not sent."""
        op = self.op_of(tensor).type
        cannot_make = _has_any(op, *_NEVER_BIRTHS) and not has_trait(op, Trait.CONVERTS)
        return cannot_make and self.has_unsent_input(tensor)

    def is_unwritten(self, tensor: str) -> bool:
        op, slot = self.op_of(tensor).type, int(tensor.rpartition(":")[2])
        return (
            has_trait(op, Trait.LEAVES_OUTPUTS_UNWRITTEN)
            or (slot >= 3 and has_trait(op, Trait.HAS_RESERVE_SPACE))
            or (slot >= 1 and has_trait(op, Trait.HAS_WORKSPACE))
        )

    def source(self, tensor: str) -> Source:
        """For a tensor at which a flow starts."""
        op = self.op_of(tensor)
        if has_trait(op.type, Trait.READS_VARIABLES):
            return Source.INPUT
        is_data = (op.type and not op.inputs) or _has_any(op.type, *_DATA_SOURCES)
        if is_data or (op.inputs and self._not_numbers.issuperset(op.inputs)):
            return Source.FED
        return Source.COMPUTED

    def variables_written_by(self, node: str) -> list[str]:
        op = self.ops.get(node, UNKNOWN_OP)
        if not has_trait(op.type, Trait.WRITES_VARIABLES):
            return []
        return [name for name in op.inputs if has_trait(self.op_of(name).type, Trait.IS_VARIABLE)]

    def is_certain_start(self, tensor: str) -> bool:
        """Whether all of its op's inputs are known to have been finite."""
        op = self.op_of(tensor)
        return op is not UNKNOWN_OP and all(
            name not in self.bad and name in self._finite for name in op.inputs
        )

    def _is_dead(self, tensor: str) -> bool:
        """Whether it is the output of a Switch for a branch that was never taken."""
        op = self.op_of(tensor)
        if not has_trait(op.type, Trait.SWITCHES) or len(op.inputs) != 2:
            return False
        predicate, slot = op.inputs[1], 1 if tensor.endswith(":1") else 0
        return predicate in self._finite and (predicate, slot) not in self._branches

    def _advance(self, flow: StockFlow, output: str) -> StockFlow | None:
        """The flow after the op that gives `output`, or None if it ends there."""
        op = self.op_of(output)
        if not _has_any(op.type, Trait.PASSES, Trait.MOVES):
            flow = replace(flow, flags=flow.flags | FlowFlag.USED)
        if output not in self.bad:
            return None if output in self._finite or self._is_dead(output) else flow
        if FlowFlag.HAS_NAN in flow.flags:
            # A NaN that the kernel has dropped is not the cause of its infinities.
            has_infinity = any(name in self.bad and name not in self.nans for name in op.inputs)
            return None if output not in self.nans and has_infinity else flow
        if output not in self.nans:
            return replace(flow, path=(*flow.path, output))
        # In a loop, the input's NaN may be the one that this op made in an earlier iteration.
        made_at = self.nans[output]["call"][0]
        if any(self.nans[name]["call"][0] < made_at for name in op.inputs if name in self.nans):
            return flow
        return StockFlow((*flow.path, output), flow.source, flow.flags | FlowFlag.HAS_NAN)

    def follow(self, start: str) -> Iterator[tuple[str, StockFlow]]:
        """Yields each tensor that the bad value may have reached, with the flow up to there.

        Where the value leaves the call, it yields that node's name, and the flow has LEFT.
        """
        if not self._outputs:
            self._consumers = consumers_in(self.ops)
            for name in (*self._consumers, *self.bad, *self._finite):
                self._outputs[producer(name)].add(name)
        source, flags = self.source(start), FlowFlag(0)
        if source == Source.COMPUTED:
            flags |= FlowFlag.USED
        if has_nan(self.bad[start])[0]:
            flags |= FlowFlag.HAS_NAN
        pending, visited = deque([(start, StockFlow((start,), source, flags))]), {(start, flags)}
        while pending:
            tensor, flow = pending.popleft()
            yield tensor, flow
            if not self.is_exact:
                yield "", replace(flow, flags=flow.flags | FlowFlag.LEFT | FlowFlag.USED)
            for node in self._consumers.get(tensor, ()):
                op = self.ops[node].type
                if _can_leave_through(op):
                    left = flow.flags | FlowFlag.LEFT
                    if not _has_any(op, Trait.PLUMBING, Trait.MOVES, Trait.QUEUE):
                        left |= FlowFlag.USED
                    yield node, replace(flow, flags=left)
                for output in sorted(self._outputs[node]):
                    after = self._advance(flow, output)
                    if after and (output, after.flags) not in visited:
                        visited.add((output, after.flags))
                        pending.append((output, after))
