"""How TensorFlow's graph rewrites name and replace nodes.

Each rule cites the code that it follows, by its path under tensorflow/core.
"""

import re
from collections.abc import Iterable, Iterator

# grappler/optimizers/arithmetic_optimizer.cc, UnaryOpsComposition: runs a chain of unary ops.
UNARY_CHAIN = "_UnaryOpsComposition"
# grappler/optimizers/constant_folding.cc, ReduceDivToReciprocalMul: x / c becomes x * (1 / c).
_RECIPROCAL = "_recip"
_SUFFIXES = (
    _RECIPROCAL,
    # grappler/optimizers/arithmetic_optimizer.cc, UnaryOpsComposition::OptimizedNodeName
    "/unary_ops_composition",
    # graph/graph.cc, Graph::NewName; common_runtime/constant_folding.cc adds the second part.
    r"/_\d+(?:__cf__\d+)?",
    # grappler/optimizers/constant_folding.cc, FoldNode: one constant for each output.
    r"-folded-\d+",
    # The transposes of grappler/optimizers/generic_layout_optimizer_transposer.cc, and the casts
    # of grappler/optimizers/auto_mixed_precision.cc.
    r"-\d+-\w+-(?:LayoutOptimizer|AutoMixedPrecision)",
)
# The prefix is that of grappler/optimizers/constant_folding.cc, OptimizedNodeName.
_ADDED = re.compile(rf"(?:^|(?<=/))ConstantFolding/|(?:{'|'.join(_SUFFIXES)})+$")
# grappler/optimizers/graph_optimizer_stage.cc, MakeOptimizedNodeName: SCOPE/OPTIMIZER/STAGE_NAME.
_REWRITTEN = re.compile(r"(.*?)ArithmeticOptimizer/(.*)")
# common_runtime/lower_if_op.cc, lower_while_op.cc and lower_case_op.cc, NewName: the scope that
# the nodes of a branch or a loop get when they are inlined.
INLINED_SCOPE = re.compile(r"(then|else|body|cond|branch\d+)/_\d+/")
_NUMBER = re.compile(r"(?<=\D)\d+")


def original_names(name: str) -> Iterator[str]:
    """The names that a node may have had when it was traced, the likeliest first."""
    yield name
    name = _ADDED.sub("", name)
    yield name
    if rewritten := _REWRITTEN.fullmatch(name):
        # A stage's own name may have underscores, so try each split.
        scope, words = rewritten[1], rewritten[2].split("_")
        for start in range(1, len(words)):
            yield from original_names(scope + "_".join(words[start:]))


def is_rearranged(name: str) -> bool:
    """Whether the node may give another tensor than the op that it is named after."""
    return bool(_REWRITTEN.fullmatch(name))


def is_reciprocal_of_divisor(name: str) -> bool:
    return name.endswith(_RECIPROCAL)


def is_division_by_root(ran_as: str, traced_as: str) -> bool:
    """grappler/optimizers/arithmetic_optimizer.cc, SqrtDivToRsqrtMulStage.

    It turns a / sqrt(b) into a * rsqrt(b), and the Rsqrt keeps the name of the Sqrt.
    """
    return (ran_as, traced_as) == ("Rsqrt", "Sqrt")


def is_made_from(running: str, traced: str) -> bool:
    """Whether a function that ran is a specialised or fused form of one that was traced.

    Such a function has the other's name inside its own: see SpecializedFunctionName in
    grappler/optimizers/function_optimizer.cc, and grappler/optimizers/data/map_fusion.cc.
    """
    return any(not rest[:1].isdecimal() for rest in running.split(traced)[1:])


class TracedNames:
    """Answers is_made_from for many functions, without trying each pair."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._by_number: dict[str, dict[str, None]] = {}
        for name in names:
            self.add(name)

    def add(self, traced: str) -> None:
        # Its longest number is the one that makes it unique.
        number = max(_NUMBER.findall(traced), key=len, default="")
        self._by_number.setdefault(number, {})[traced] = None

    def made_into(self, running: str) -> list[str]:
        numbers = dict.fromkeys(["", *_NUMBER.findall(running)])
        names = [name for number in numbers for name in list(self._by_number.get(number, ()))]
        return [name for name in names if is_made_from(running, name)]


def stage_as_written(op: str) -> str:
    """A tf.data stage, without its version and what grappler/optimizers/data has made of it.

    See map_and_batch_fusion.cc, map_parallelization.cc and batch_parallelization.cc. An error of a
    fused map is that of one of its kernels, so the stage's own is the batch's.
    """
    return re.sub(r"^(MapAnd|Parallel)|V\d+$", "", op)
