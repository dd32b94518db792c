"""Finds the first op of a trace that differs, and the fewest ops with which it does.

Each op is first compared by itself. A rewrite needs several ops, so whole calls are compared next,
and one that differs is cut down. Every part is given the inputs that it had in the trace.
"""

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import tensorflow as tf

from tfnative_dbg.recording.names import function_name
from tfnative_dbg.recording.ops import Trait
from tfnative_dbg.replay.compare.interpreter import Place, Value
from tfnative_dbg.replay.compare.programs import Program, Variable
from tfnative_dbg.replay.compare.rounding import Mismatch, are_near, beyond_rounding
from tfnative_dbg.replay.compare.trace import Call, Op, Trace, part

# In a loop, later iterations are compared only together, unless that shows a difference.
_REPEATS_ALONE = 3
_SECONDS_ALONE = 90
_LONGEST_PART = 1000
_DEPTHS = (1, 2, 3, 4, 6, 8, 16, 64, 1 << 30)
_MOST_TO_THIN = 16


@dataclass(frozen=True)
class Found:
    program: Program
    mismatch: Mismatch | None
    place: Place
    # The op to blame, and all the ops of the program. Neither is known for a whole call.
    op: Op | None = None
    ops: Sequence[Op] = ()
    # What the op raises without the optimiser.
    error: str | None = None


class Search:
    def __init__(self, trace: Trace) -> None:
        self._trace, self._machine = trace, trace.machine
        self._tried_alone: set[int] = set()
        self._refused: set[int] = set()
        self._compared: set[int] = set()
        self._unkept_compared = 0

    @property
    def ops_compared(self) -> int:
        return len(self._compared) + self._unkept_compared

    def left_out(self) -> dict[str, str]:
        trace, found = self._trace, {}
        for op in trace.ops:
            if op.index not in self._compared:
                found[op.node.op] = "it does not run with the optimiser"
        if unkept := trace.unkept - self._unkept_compared:
            found[f"the last {unkept} ops"] = "their tensors did not fit in memory; raise --max-mb"
        return trace.left_out | found

    def _differs(self, ops: Sequence[Op], last: Op | None = None) -> Found | None:
        """With `last`, only its outputs count. Raises OpError if a side cannot run the ops."""
        results = [each for each in last.outputs if each.escapes or each.users] if last else None
        program, values = part(ops, results)
        if not (mismatch := beyond_rounding(self._machine, program)):
            return None
        op = self._trace.ops[values[mismatch.slot].maker or 0]
        return Found(program, mismatch, op.place, op, ops)

    def _shows(self, ops: Sequence[Op], last: Op | None = None) -> Found | None:
        with contextlib.suppress(tf.errors.OpError):
            return self._differs(ops, last)
        return None

    def _matters(self, op: Op, changed: dict[Value, object]) -> bool:
        """Whether other outputs of this op change what leaves the trace.

        Some ops have several right answers, such as the signs of a decomposition.
        """
        leaving: set[Value] = set()
        for later in self._trace.ops[op.index + 1 :]:
            if any(each in changed for each in later.inputs):
                tensors = [changed.get(each, each.tensor) for each in later.inputs]
                if any(isinstance(each, Variable) for each in tensors):
                    leaving.update(later.inputs)
                    continue
                try:
                    made = self._machine.execute(later.node, tensors)
                except tf.errors.OpError:
                    return True
                changed.update(zip(later.outputs, made, strict=True))
        left = [each for each in changed if each.escapes or each in leaving]
        return not are_near([changed[each] for each in left], [each.tensor for each in left])

    def _alone(self, op: Op) -> Found | None:
        self._tried_alone.add(op.index)
        program, values = part([op])
        try:
            on = self._machine.runner.run(program, "on")
            found = None if are_near(on, [each.tensor for each in values]) else self._differs([op])
        except tf.errors.OpError:
            self._refused.add(op.index)
            return None
        self._compared.add(op.index)
        return found if found and self._matters(op, dict(zip(values, on, strict=True))) else None

    def _first_alone(self, ops: Sequence[Op]) -> Found | None:
        deadline = time.monotonic() + _SECONDS_ALONE
        for op in ops:
            if time.monotonic() > deadline:
                self._trace.left_out["some ops by themselves"] = f"{_SECONDS_ALONE} s had passed"
                break
            is_new = op.index not in self._tried_alone and not op.node.has(Trait.FORWARDS_INPUT)
            if is_new and (found := self._alone(op)):
                return found
        return None

    def _ancestors(self, last: Op, among: Sequence[Op], depth: int) -> list[Op]:
        allowed = {op.index: op for op in among}
        found = level = {last.index}
        while level and (depth := depth - 1) >= 0:
            makers = {each.maker for index in level for each in allowed[index].inputs}
            level = {index for index in makers if index is not None and index in allowed} - found
            found = found | level
        return [allowed[index] for index in sorted(found)]

    def _smallest(self, found: Found) -> Found:
        # The shortest start of the ops that differs ends with the first op that does.
        ops, good, bad = found.ops, 0, len(found.ops)
        while bad - good > 1:
            if shorter := self._shows(ops[: (middle := (good + bad) // 2)]):
                found, bad = shorter, middle
            else:
                good = middle
        last = ops[bad - 1]
        cones = {len(c): c for depth in _DEPTHS if (c := self._ancestors(last, ops[:bad], depth))}
        if not (
            smaller := next(filter(None, (self._shows(c, last) for c in cones.values())), None)
        ):
            return found
        for op in smaller.ops[-2::-1] if len(smaller.ops) <= _MOST_TO_THIN else ():
            if op in smaller.ops:
                rest = self._ancestors(last, [o for o in smaller.ops if o is not op], _DEPTHS[-1])
                smaller = self._shows(rest, last) or smaller
        return smaller

    def _runnable(self, ops: Sequence[Op]) -> list[Op]:
        refused = {self._trace.ops[index].node for index in self._refused}
        return [op for op in ops if op.node not in refused]

    def _together(self, ops: Sequence[Op]) -> Iterator[Found]:
        """Compares them as straight-line code, in parts that overlap."""
        ops = self._runnable(ops)
        for start in range(0, len(ops), _LONGEST_PART * 3 // 4):
            some = ops[start : start + _LONGEST_PART]
            try:
                found = self._differs(some)
            except tf.errors.OpError:
                continue
            self._compared.update(op.index for op in some)
            if found:
                yield found
                yield self._first_alone(some) or self._smallest(found)
                return
            if start + _LONGEST_PART >= len(ops):
                return

    def _call(self, call: Call) -> Iterator[Found]:
        try:
            mismatch = beyond_rounding(self._machine, call.program)
        except tf.errors.OpError:
            name = f"{function_name(call.program.function)} as a whole"
            self._trace.left_out[name] = "one side cannot run it; its parts were compared"
            yield from self._span(call.inner, call.start, call.end)
            return
        self._compared.update(range(call.start, call.end))
        self._unkept_compared += call.unkept
        if not mismatch:
            return
        yield Found(call.program, mismatch, call.place)
        ops = self._trace.ops[call.start : call.end]
        if found := self._first_alone(ops):
            yield found
            return
        for found in self._together(ops):
            yield found
        if not found and (whole := self._shows(self._runnable(ops))):
            yield self._smallest(whole)

    def _span(self, calls: Sequence[Call], start: int, end: int) -> Iterator[Found]:
        """The calls, and then the ops that are in none of them."""
        inside = {index for call in calls for index in range(call.start, call.end)}
        rest = [op for op in self._trace.ops[start:end] if op.index not in inside]
        for search in (*map(self._call, calls), self._together(rest)):
            if first := next(search, None):
                yield first
                yield from search
                return

    def run(self) -> Iterator[Found]:
        """Yields nothing if nothing differs, and otherwise ever more exact results."""
        ops = self._trace.ops
        if found := self._first_alone([op for op in ops if op.repeat < _REPEATS_ALONE]):
            yield found
            # A rewrite may have gone wrong before it.
            assert found.op
            yield from self._together(ops[: found.op.index])
            return
        yield from self._span(self._trace.calls, 0, len(ops))
