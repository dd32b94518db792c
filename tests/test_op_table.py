"""Each op that the table says can make no bad value is given the most extreme finite inputs."""

import numpy as np
import pytest
import tensorflow as tf
from commands import blamed, errors
from tensorflow.python.ops import list_ops, state_ops
from tensorflow.python.ops.linalg.sparse import sparse_csr_matrix_ops as csr

import tfnative_dbg as dbg
from tfnative_dbg.recording.ops import Trait

raw = tf.raw_ops
REAL = (tf.float16, tf.bfloat16, tf.float32, tf.float64)
COMPLEX = (tf.complex64, tf.complex128)
ROWS = [0, 1, 2, 3]


def extremes(dtype):
    """A 4 x 16 matrix, so that both the vector and the scalar code of a kernel run."""
    info = (
        tf.experimental.numpy.finfo(dtype.real_dtype.as_numpy_dtype)
        if dtype != tf.bfloat16
        else None
    )
    most, tiny = (float(info.max), float(info.tiny)) if info else (float(dtype.max), 1e-38)
    values = [most, -most, tiny, -tiny, tiny / 4, 0.0, 1.0, -1.0, 89.0, -89.0, most / 3, most**0.5]
    picked = np.random.default_rng(0).permutation(np.resize(values, 60)).tolist()
    matrix = np.reshape([most, most, -most, -most, *picked], [4, 16])
    return tf.constant(matrix * (1 + 1j) if dtype.is_complex else matrix, dtype)


def with_ragged_end(x):
    return tf.reshape(x, [-1])[:61]


def on_variable(action):
    def run(x):
        variable = tf.Variable(x)
        return action(variable.handle, x), variable.read_value()

    return run


def in_session(build):
    def run(x):
        values = x.numpy()
        config = tf.compat.v1.ConfigProto()
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
            fed = tf.compat.v1.placeholder(x.dtype, x.shape)
            return session.run(build(fed), {fed: values})

    return run


def queue(x):
    fifo = tf.queue.FIFOQueue(8, x.dtype, [16])
    fifo.enqueue_many(x)
    return fifo.dequeue(), fifo.dequeue_many(2), fifo.dequeue_up_to(1)


def table(x):
    lookup = tf.lookup.experimental.MutableHashTable(tf.int64, x.dtype, x[0, 0])
    lookup.insert(tf.range(16, dtype=tf.int64), x[0])
    return lookup.lookup(tf.range(20, dtype=tf.int64)), lookup.export()[1]


def lists(x):
    of = {"element_dtype": x.dtype}
    filled = list_ops.tensor_list_from_tensor(x, [16])
    filled = list_ops.tensor_list_push_back(list_ops.tensor_list_set_item(filled, 0, x[1]), x[2])
    scattered = list_ops.tensor_list_scatter(x, ROWS, [16])
    scattered = list_ops.tensor_list_scatter(x, ROWS, input_handle=scattered)
    return (
        list_ops.tensor_list_stack(
            raw.TensorListResize(input_handle=filled, size=6), **of, element_shape=[16]
        ),
        list_ops.tensor_list_get_item(filled, 1, **of),
        list_ops.tensor_list_pop_back(filled, **of)[1],
        list_ops.tensor_list_gather(scattered, [1, 1], **of),
        list_ops.tensor_list_concat(list_ops.tensor_list_split(x, [None, 16], [1, 3]), **of),
    )


def arrays(x):
    handle, flow = raw.TensorArrayV3(size=4, dtype=x.dtype, clear_after_read=False)
    flow = raw.TensorArrayScatterV3(handle=handle, indices=ROWS, value=x, flow_in=flow)
    array = {"handle": handle, "flow_in": flow, "dtype": x.dtype}
    stack = raw.StackV2(max_size=1, elem_type=x.dtype)
    with tf.control_dependencies([raw.StackPushV2(handle=stack, elem=x)]):
        popped = raw.StackPopV2(handle=stack, elem_type=x.dtype)
    read = raw.TensorArrayReadV3(**array, index=0), raw.TensorArrayGatherV3(**array, indices=ROWS)
    return *read, raw.TensorArrayConcatV3(**array)[0], popped


def ragged(x):
    rows = tf.RaggedTensor.from_row_lengths(x, [1, 3])
    return tf.RaggedTensor._from_variant(rows._to_variant(), x.dtype, 1).values


def reference(x):
    variable = state_ops.variable_op(x.shape, x.dtype)
    return raw.Assign(ref=variable, value=x)


def image(x):
    return tf.reshape(x, [1, 4, 4, 4])


PADS, AT = [[1, 1], [2, 0]], [[0], [0], [2], [3]]
UNARY = "Abs Ceil Cos Elu Floor Neg OnesLike Relu Relu6 Rint Round Sigmoid Sign Sin Tanh ZerosLike"
BINARY = "Maximum Minimum ReluGrad Relu6Grad"
RECIPES = {
    **{
        op: lambda x, op=op: getattr(raw, op).__wrapped__(with_ragged_end(x))
        for op in UNARY.split()
    },
    **{
        op: lambda x, op=op: getattr(raw, op).__wrapped__(x, x[::-1, ::-1]) for op in BINARY.split()
    },
    "Softmax": in_session(lambda x: raw.Softmax(logits=x)),
    "reductions": lambda x: (tf.reduce_max(x, 1), tf.reduce_min(x, 0)),
    "CumulativeLogsumexp": lambda x: tf.math.cumulative_logsumexp(x, 1),
    "BatchToSpaceND": lambda x: tf.batch_to_space(x, [2], [[0, 0]]),
    "SpaceToBatchND": lambda x: tf.space_to_batch_nd(x, [2], [[1, 1]]),
    "BroadcastTo": lambda x: tf.broadcast_to(x, [2, 4, 16]),
    "Concat": lambda x: raw.Concat(concat_dim=0, values=[x, x]),
    "ConcatV2": in_session(lambda x: tf.concat([x, x], 1)),
    "DeepCopy": lambda x: raw.DeepCopy(x=x),
    "DynamicPartition": lambda x: tf.dynamic_partition(x, [0, 1, 0, 1], 3),
    "DynamicStitch": lambda x: tf.dynamic_stitch([[0, 0, 2, 900]], [x]),
    "Fill": lambda x: tf.fill([9], x[0, 0]),
    "gathers": lambda x: (
        raw.Gather(params=x, indices=ROWS),
        tf.gather(x, AT),
        tf.gather_nd(x, AT),
    ),
    "InplaceUpdate": lambda x: raw.InplaceUpdate(x=raw.DeepCopy(x=x), i=[0, 0, 1, 2], v=x),
    "MatrixBandPart": lambda x: tf.linalg.band_part(x, 1, 1),
    "diagonals": lambda x: tf.linalg.set_diag(tf.linalg.diag(x[0], padding_value=x[0, 0]), x[1]),
    "pads": lambda x: (tf.pad(x, PADS), raw.PadV2(input=x, paddings=PADS, constant_values=x[0, 0])),
    "MirrorPad": lambda x: tf.pad(x, PADS, "REFLECT"),
    "OneHot": lambda x: tf.one_hot([0, 7, -1], 3, x[0, 0], x[0, 2], dtype=x.dtype),
    "packs": lambda x: tf.stack(tf.unstack(x), 1),
    "ReverseV2": lambda x: tf.reverse(x, [1]),
    "Roll": lambda x: tf.roll(x, 3, 1),
    "Select": lambda x: raw.Select(condition=[True, False] * 2, x=x, y=x[::-1]),
    "SelectV2": lambda x: tf.where([True, False] * 8, x, x[::-1]),
    "Slice": lambda x: tf.slice(x, [1, 1], [2, 9]),
    "Snapshot": lambda x: raw.Snapshot(input=x),
    "SparseToDense": lambda x: tf.compat.v1.sparse_to_dense(
        [0, 0, 2, 3], [9], x[0, :4], x[0, 0], False
    ),
    "splits": lambda x: (tf.split(x, 2, 1), tf.split(x, [3, 13], 1)),
    "TensorScatterUpdate": lambda x: tf.tensor_scatter_nd_update(x, AT, x),
    "Tile": lambda x: tf.tile(x, [2, 3]),
    "Transpose": in_session(lambda x: tf.transpose(image(x), [0, 2, 3, 1])),
    "Assign": in_session(reference),
    "ResourceGather": on_variable(
        lambda v, x: raw.ResourceGather(resource=v, indices=ROWS, dtype=x.dtype)
    ),
    "ResourceGatherNd": on_variable(
        lambda v, x: raw.ResourceGatherNd(resource=v, indices=AT, dtype=x.dtype)
    ),
    "ResourceScatterUpdate": on_variable(
        lambda v, x: raw.ResourceScatterUpdate(resource=v, indices=[0] * 4, updates=x)
    ),
    "ResourceScatterNdUpdate": on_variable(
        lambda v, x: raw.ResourceScatterNdUpdate(ref=v, indices=AT, updates=x)
    ),
    "ResourceStridedSliceAssign": lambda x: tf.Variable(x)[::-1].assign(x).read_value(),
    "forwards": lambda x: tf.identity(tf.stop_gradient(tf.squeeze(tf.expand_dims(image(x), 0)))),
    "queue": queue,
    "table": table,
    "lists": lists,
    "arrays": in_session(arrays),
    "ragged": ragged,
}
CLAIMS = (
    Trait.BOUNDED,
    Trait.MOVES,
    Trait.FORWARDS_INPUT,
    Trait.CONTAINER,
    Trait.INFINITE_IF_EMPTY,
)
# The table claims nothing of these for complex numbers.
ONLY_REAL = {*Trait.BOUNDED.value.split(), "CumulativeLogsumexp"}


def test_each_entry_stays_finite():
    with dbg.watch("record") as watch:
        for name, recipe in RECIPES.items():
            for dtype in REAL if name in ONLY_REAL else REAL + COMPLEX:
                try:
                    results = tf.nest.flatten(recipe(extremes(dtype)))
                except (tf.errors.NotFoundError, tf.errors.InvalidArgumentError, TypeError):
                    # The wheel has no kernel for this dtype.
                    assert dtype != tf.float32, name
                    continue
                for result in (np.asarray(each) for each in results if each is not None):
                    parts = (result.real, result.imag) if dtype.is_complex else (result,)
                    assert np.isfinite(np.array(parts, float)).all(), (name, dtype)
    ran = {*watch.calls()["ran_as"], *watch.calls()["op"]}
    claimed = {op for trait in CLAIMS for op in trait.value.split()}
    assert claimed - ran <= set(Trait.CONVERTS.value.split())


def sparse_matrix(values):
    dense = tf.convert_to_tensor(values)
    return csr.dense_to_csr_sparse_matrix(dense, tf.where(dense != 0))


def pool_gradient():
    picture = np.zeros((1, 3, 3, 1), np.float16)
    picture[0, 1, 1, 0] = 1
    picture = tf.constant(picture)
    pooled = tf.nn.max_pool2d(picture, 2, 1, "VALID")
    window = {"ksize": [1, 2, 2, 1], "strides": [1, 1, 1, 1], "padding": "VALID"}
    window |= {"orig_input": picture, "orig_output": pooled}
    return raw.MaxPoolGrad(**window, grad=tf.ones_like(pooled) * 3e4)  # MaxPoolGrad


def sparse_product():
    large = [[1e30, 0.0], [0.0, 1.0]]
    return csr.sparse_matrix_mat_mul(sparse_matrix(large), large)  # SparseMatrixMatMul


def sparse_square():
    large = sparse_matrix(tf.random.uniform([2, 2], 1e30, 2e30))
    both = {"a": large, "b": large, "type": tf.float32}
    square = raw.SparseMatrixSparseMatMul(**both)  # SparseMatrixSparseMatMul
    return csr.sparse_matrix_mat_mul(square, tf.ones([2, 2]))


def bad_before_it_is_sparse():
    dense = tf.sqrt(tf.constant([[-1.0, 0.0], [0.0, 1.0]]) + tf.random.uniform([], 0, 0))  # Sqrt
    matrix = csr.dense_to_csr_sparse_matrix(dense, [[0, 0], [1, 1]])
    return csr.sparse_matrix_mat_mul(matrix, tf.ones([2, 2]))


def list_sum():
    large = list_ops.tensor_list_from_tensor(tf.random.uniform([2, 2], 3e38, 3.1e38), [2])
    total = raw.AddN(inputs=[large, large])  # AddN
    return list_ops.tensor_list_stack(total, tf.float32)


def complex_sigmoid():
    # Above 89.33 both parts of exp(z) overflow, and the kernel then answers 1.
    z = tf.complex(tf.random.uniform([8], 89, 89.3), 1.0)
    return tf.sigmoid(z) * z  # Sigmoid


def narrowing():
    return tf.cast(tf.random.uniform([8], 1e6, 2e6), tf.float16) * 2  # Cast


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])
@pytest.mark.parametrize(
    ("op", "overflow"),
    [
        ("MaxPoolGrad", pool_gradient),
        ("SparseMatrixMatMul", sparse_product),
        ("SparseMatrixSparseMatMul", sparse_square),
        ("Sqrt", bad_before_it_is_sparse),
        ("AddN", list_sum),
        ("Sigmoid", complex_sigmoid),
        ("Cast", narrowing),
    ],
)
def test_any_other_op_computes(op, overflow, wrap):
    with dbg.watch() as watch:
        wrap(overflow)()
    assert (blamed(watch), [each.cause for each in errors(watch)]) == ((op, op), ["computed"])


@pytest.mark.fresh
def test_a_collective_computes():
    [cpu] = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)

    # Without a token for each, tf.function would run the two in turn, and they would deadlock.
    tokens = []
    for device in ("CPU:0", "CPU:1"):
        with tf.device(device):
            tokens.append(tf.Variable(0.0))

    @tf.function
    def all_reduce(x):
        totals = []
        for token in tokens:
            with tf.device(token.device):
                group = {"group_size": 2, "group_key": 1, "instance_key": 1, "timeout_seconds": 60}
                sums = {"merge_op": "Add", "final_op": "Id", "ordering_token": [token.handle]}
                totals.append(raw.CollectiveReduceV2(input=x * 1.5, **group, **sums))  # reduce
        return totals

    with dbg.watch() as watch:
        all_reduce(tf.fill([4], 2e38))
    assert (blamed(watch), errors(watch)[0].cause) == (("CollectiveReduceV2", "reduce"), "computed")
