"""TensorFlow helpers for serving. They work eagerly and in a graph, without XLA."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfkg.layers.algebra import Tensor


def create_variable(value: Any) -> tf.Variable:
    """Returns a non-trainable variable, which does not count towards a graph's 2 GB limit."""
    return tf.Variable(value, trainable=False)


def gather_rows(tables: Any, ids: Tensor) -> Any:
    """Gathers rows `ids` from a variable or tensor, or from each part of a nest of them."""
    # After one `tf.gather` on a variable itself, every dense read would copy the variable.
    return tf.nest.map_structure(lambda table: tf.gather(tf.convert_to_tensor(table), ids), tables)


def add_leading_axis(tensors: Any) -> Any:
    """Reshapes each part of a nest from `[...]` to `[1, ...]`."""
    return tf.nest.map_structure(lambda part: part[None], tensors)


def fold_range(step: Callable[[Tensor, Any], Any], count: Tensor | int, state: Any) -> Any:
    """Applies `state = step(index, state)` sequentially for each index in `range(count)`."""
    if isinstance(count, int) and count == 1:
        return step(0, state)
    shapes = tf.nest.map_structure(lambda part: tf.TensorShape([None] * part.shape.rank), state)
    return tf.while_loop(
        lambda index, _: index < count,
        lambda index, state: (index + 1, step(index, state)),
        (0, state),
        shape_invariants=(tf.TensorShape([]), shapes),
        parallel_iterations=1,
    )[1]


def map_in_batches(
    function: Callable[[Tensor], Any], count: Tensor, batch_size: Tensor, dtypes: Any = tf.float32
) -> Any:
    """Concatenates `function(indices)` over consecutive batches of `range(count)`.

    Args:
        function: Maps an int32 vector of indices to a tensor, or a nest, with a row for each.
        count: The number of rows. At 0, `function` is called once with no indices.
        batch_size: The most indices in one call.
        dtypes: The dtype of the result, or a nest of dtypes with its structure.

    Returns:
        The concatenated results. In a graph they have no static shape.
    """
    batch_count = tf.maximum(1, (count + batch_size - 1) // batch_size)

    def write_batch(index: Tensor, arrays: list[tf.TensorArray]) -> tuple[Tensor, Any]:
        indices = tf.range(index * batch_size, tf.minimum(count, (index + 1) * batch_size))
        parts = zip(arrays, tf.nest.flatten(function(indices)), strict=True)
        return index + 1, [array.write(index, part) for array, part in parts]

    arrays = [
        tf.TensorArray(dtype, batch_count, infer_shape=False) for dtype in tf.nest.flatten(dtypes)
    ]
    _, arrays = tf.while_loop(
        lambda index, _: index < batch_count, write_batch, (0, arrays), parallel_iterations=1
    )
    return tf.nest.pack_sequence_as(dtypes, [array.concat() for array in arrays])


def precompute_table(function: Callable[[Tensor], Any], count: int) -> Any:
    """Stacks `function(index)` for each index in `range(count)` into float32 variables."""
    compute_entry = tf.function(function, autograph=False).get_concrete_function(tf.constant(0))
    structure = compute_entry.structured_outputs
    tables = [tf.fill((count, *part.shape), 0.0) for part in tf.nest.flatten(structure)]
    for index in range(count):
        parts = tf.nest.flatten(compute_entry(tf.constant(index)))
        # The alternatives copy the table: `tensor_scatter_nd_update` on each write, a variable
        # with assigned slices on each later read, and `tf.stack` once, doubling the peak memory.
        tables = [
            tf.raw_ops.InplaceUpdate(x=table, i=[index], v=part[None])
            for table, part in zip(tables, parts, strict=True)
        ]
    return tf.nest.pack_sequence_as(structure, list(map(create_variable, tables)))


def measure_largest_tensor(function: Callable[..., Any], *arguments: Any) -> int:
    """Returns the element count of the largest float tensor that `function` computes."""
    graph = tf.function(function, autograph=False).get_concrete_function(*arguments).graph
    operations = (op for op in graph.get_operations() if op.type not in ("Const", "ReadVariableOp"))
    floats = (tensor for op in operations for tensor in op.outputs if tensor.dtype.is_floating)
    return max((tensor.shape.num_elements() or 0 for tensor in floats), default=0)
