"""What is known about ops by their names, in one table. The hook is handed it when a watch starts.

An op that has no entry is taken to compute, and may make any value. tests/test_op_table.py gives
extreme inputs to each op that is said to make no bad value.
"""

import enum
import fnmatch
import functools
import re


class Trait(enum.Enum):
    """Each value is a list of shell patterns. A pattern that starts with ! excludes."""

    # Hands on a buffer that it was given, or that a variable or a constant holds.
    PASSES = """
        Case Const EnsureShape Enter Exit ExpandDims Identity IdentityN If Merge NextIteration
        PartitionedCall PlaceholderWithDefault PreventGradient ReadVariableOp RefEnter RefExit
        RefIdentity RefMerge RefNextIteration RefSwitch Reshape Squeeze StatefulPartitionedCall
        StatelessCase StatelessIf StatelessWhile StopGradient Switch Variable VariableV2 While
        _ReadVariablesOp _SwitchN"""
    # Of those, the ones whose output is always their input.
    FORWARDS_INPUT = "ExpandDims Identity Reshape Squeeze StopGradient"
    # And those whose outputs are always among their inputs, all of which are there when they run.
    ROUTES_INPUTS = "EnsureShape Enter Exit IdentityN Switch"
    # Only copies or picks values.
    MOVES = """
        Assign AssignVariableOp BatchToSpaceND BroadcastTo Cast Concat ConcatV2 DeepCopy
        DynamicPartition DynamicStitch Fill Gather GatherNd GatherV2 InplaceUpdate MatrixBandPart
        MatrixDiagV3 MatrixSetDiagV3 MirrorPad OneHot Pack Pad PadV2 ResourceGather ResourceGatherNd
        ResourceScatterNdUpdate ResourceScatterUpdate ResourceStridedSliceAssign ReverseV2 Roll
        Select SelectV2 Slice Snapshot SpaceToBatchND SparseToDense Split SplitV StridedSlice
        TensorScatterUpdate Tile Transpose Unpack _MklTranspose"""
    # Changes the dtype, and so can overflow although it only copies.
    CONVERTS = "Cast"
    # Computes, but gives finite outputs for finite real inputs.
    BOUNDED = """
        Abs Ceil Cos Elu Floor Maximum Minimum Neg OnesLike Relu Relu6 Relu6Grad ReluGrad Rint Round
        Sigmoid Sign Sin Softmax Tanh ZerosLike _MklSoftmax"""
    # Computes, but rounds nothing. Range does, but a rounding of its inputs changes its length.
    EXACT = """
        Abs Bitcast Ceil ClipByValue Floor FloorMod Max MaxPool* Maximum Min Minimum Mod Neg
        OnesLike Range Relu Relu6 Relu6Grad ReluGrad Rint Round Sign TopKV2 Unique* ZerosLike
        !MaxPool*Grad*"""
    # Computes in place, and often goes non-finite. A larger input is copied before it runs.
    RISKY = """
        Acos Acosh Asin Atanh Cosh Digamma Div Exp Expm1 FloorMod Inv Lgamma Log Log1p Mod Pow
        RealDiv Reciprocal ReciprocalGrad Rsqrt RsqrtGrad Sinh Sqrt SqrtGrad Xdivy Xlog1py Xlogy
        _UnaryOpsComposition"""
    # Gives an infinity only as the identity of an empty reduction.
    INFINITE_IF_EMPTY = "CumulativeLogsumexp Max Min"
    # Reads the shape of its input, and not the values.
    IGNORES_VALUES = "OnesLike Rank Shape ShapeN Size ZerosLike"
    # Puts values into a list, a queue or a table, or takes them out, unchanged.
    CONTAINER = """
        LookupTableExportV2 LookupTableFindV2 QueueDequeueManyV2 QueueDequeueUpToV2 QueueDequeueV2
        RaggedTensorFromVariant RaggedTensorToVariant StackPopV2 TensorArrayConcatV3
        TensorArrayGatherV3 TensorArrayReadV3 TensorListConcatV2 TensorListFromTensor
        TensorListGather TensorListGetItem TensorListPopBack TensorListPushBack TensorListResize
        TensorListScatterIntoExistingList TensorListScatterV2 TensorListSetItem TensorListSplit
        TensorListStack"""
    # Of those, the ones that copy between a tensor and a list. The other list ops share a buffer.
    COPIES_ELEMENTS = """
        TensorListConcatV2 TensorListFromTensor TensorListGather TensorListScatterIntoExistingList
        TensorListScatterV2 TensorListSplit TensorListStack"""
    # Its output's first axis may be as long as its input's, and yet hold other things.
    MIXES_ROWS = """
        *BackpropFilter* *Scatter* *Segment* *Shuffle* BatchToSpace* BiasAddGrad Dynamic* GatherNd
        MatrixDiag* ReverseSequence SpaceToBatch* TopK* Unique* Where"""
    # Reads numbers from text. Its float inputs are only defaults.
    PARSES = "DecodeCSV Parse*Example*"

    READS_VARIABLES = "ReadVariable* _ReadVariable* ResourceGather* _XlaCompile"
    WRITES_VARIABLES = """
        Assign* ResourceApply* ResourceSparseApply* ResourceScatter* ResourceStridedSliceAssign"""
    # Writes a variable without reading it.
    REPLACES_VARIABLE = "AssignVariableOp"
    # Its output is a variable's value.
    GIVES_VARIABLE = "*Variable*"
    # Its output is a variable's handle, or a reference to its buffer.
    IS_VARIABLE = "VarHandleOp Variable VariableV2"
    # Each row of its indices is one coordinate, and not a list of rows.
    SCATTERS_ND = "*ScatterNd*"

    # Hands over outputs that it has not written. Empty does so unless `init` is set.
    LEAVES_OUTPUTS_UNWRITTEN = "Empty TemporaryVariable _ParallelConcat* _ScopedAllocator*"
    # Its outputs from the fourth on are reserve space, which only some devices and modes fill.
    HAS_RESERVE_SPACE = "*FusedBatchNorm*"
    # Writes only its first output, unless `compute_v` or `compute_uv` is set.
    HAS_OPTIONAL_VECTORS = "Eig *SelfAdjointEigV2 *Svd !Xla*"
    # Its second output is a oneDNN workspace.
    HAS_WORKSPACE = "_Mkl*MaxPool*"

    SWITCHES = "Switch RefSwitch"
    MERGES = "Merge RefMerge"
    COLLECTIVE = "Collective*"
    RUNS_PYTHON = "*PyFunc*"
    # A data set, an iterator or an optional of tf.data.
    IN_PIPELINE = "*Dataset* *Iterator* Optional*"
    DATASET = "*Dataset*"
    # Gives the contents, or a data set of the records, of the file that its first input names.
    READS_FILE = "CSVDataset* FixedLengthRecordDataset* ReadFile TFRecordDataset* TextLineDataset"
    # A stage of tf.data that may give elements for ever.
    MAY_NOT_END = "GeneratorDataset RandomDataset* RepeatDataset ShuffleAndRepeatDataset*"
    # One that may take very many elements before it gives its first.
    BUFFERS_ELEMENTS = "GroupBy*Dataset ShuffleDataset* ShuffleAndRepeatDataset* SkipDataset"
    GETS_NEXT = "IteratorGetNext* MultiDeviceIteratorGetNextFromShard"
    QUEUE = "*Queue*"
    WAITS_ON_QUEUE = "QueueDequeue* QueueEnqueue*"
    RECEIVES = "*Recv*"
    # TensorFlow adds it to carry values in, out and between devices.
    PLUMBING = """
        _Arg _DeviceArg _Retval _DeviceRetval _Send _HostSend _Recv _HostRecv _EagerConst NoOp"""
    # TensorFlow runs it to create, read or free a variable. No program asks for it by name.
    HOUSEKEEPING = """
        DestroyResourceOp DisableCopyOnRead ReadVariableOp VarHandleOp VarIsInitializedOp Variable
        VariableShape VariableV2 _ReadVariablesOp"""
    # Its numbers depend only on its inputs, but XLA's differ from those of TensorFlow's kernel.
    STATELESS_RANDOM = """
        Stateless*Normal* StatelessMultinomial StatelessRandom* StatelessShuffle RngReadAndSkip
        Stateful*Normal* StatefulUniform*"""
    # Draws from a generator that is inside its kernel, or inside XLA.
    STATEFUL_RANDOM = """
        Multinomial ParameterizedTruncatedNormal Random* TruncatedNormal !*Dataset* !*Queue*"""
    # Marked stateful, but in a saved step it touches only that step's tensors and variables.
    KEEPS_TO_ITS_STEP = """
        Assert Assign*VariableOp Case CheckNumerics* Collective* DisableCopyOnRead Empty If
        IteratorGetNext* Multinomial Random* ReadVariableOp Resource*Apply* ResourceGather*
        ResourceScatter* ResourceStridedSliceAssign RngReadAndSkip StatefulPartitionedCall
        Stateful*Normal* StatefulUniform* *TruncatedNormal VarIsInitializedOp VariableShape While
        Xla* !XlaCallModule !XlaCustomCall* !XlaHostCompute !XlaRecv* !XlaSend* !*Dataset*
        !*Queue*"""
    # The two kernels of a cluster that XLA made by itself.
    COMPILES_CLUSTER = "_XlaCompile"
    RUNS_CLUSTER = "_XlaRun"
    # Matched against a kernel's C++ class, since an XLA cluster runs under its function's name.
    # An XLA device compiles a single op on demand, and that is no cluster.
    XLA_KERNEL_CLASS = "*::Xla* !*XlaCompileOp* !*XlaCompileOnDemandOp* !*XlaAssignVariableOp*"


# The tf.data stages that can take elements and give none, the likeliest first.
DROPPING_STAGES = (
    *("IgnoreErrorsDataset", "FilterDataset", "UniqueDataset", "FlatMapDataset"),
    "InterleaveDataset",
)
# Elementwise ops whose gradients can run before them, and NumPy's function for each.
NUMPY_UFUNCS = {
    **{op: op.lower() for op in ("Cosh", "Expm1", "Log", "Log1p", "Sinh", "Square")},
    **{op: f"arc{op[1:]}" for op in ("Acos", "Asin", "Atanh")},
    "RealDiv": "divide",
}
# What oneDNN and Grappler put before an op's name. C++ reads it too, as an ECMAScript pattern.
REWRITE_PREFIX = "^_(?=Mkl|Fused)(?:Mkl)?(?:Native|Eager)?(?:Fused(?!BatchNorm))?"


@functools.lru_cache(1 << 14)
def has_trait(name: str, trait: Trait) -> bool:
    patterns = trait.value.split()
    matched = [each for each in patterns if fnmatch.fnmatchcase(name, each.removeprefix("!"))]
    return bool(matched) and not any(each.startswith("!") for each in matched)


def first_unwritten_output(op: str) -> int:
    """Its outputs from this slot on may be unwritten. native/hook/watch/traits.cc has the twin."""
    slots = {Trait.LEAVES_OUTPUTS_UNWRITTEN: 0, Trait.HAS_RESERVE_SPACE: 3}
    slots |= {Trait.HAS_WORKSPACE: 1, Trait.HAS_OPTIONAL_VECTORS: 1}
    return next((slot for trait, slot in slots.items() if has_trait(op, trait)), 2**31 - 1)


def patterns_by_trait() -> dict[str, list[str]]:
    """The table, for native/hook/watch/op_table.h."""
    return {name: trait.value.split() for name, trait in Trait.__members__.items()}


def asked_op(ran_as: str) -> str:
    """The op that oneDNN or Grappler started from: MatMul for _MklNativeFusedMatMul."""
    return re.sub(REWRITE_PREFIX, "", ran_as)
