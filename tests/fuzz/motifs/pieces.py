"""Tensors taken apart and put together: Concat, Split, sibling Slices and Gathers, sequences."""

from itertools import accumulate, pairwise

import numpy as np

from fuzz.compose import motif
from fuzz.draft import I32, I64, code, fixed, least, require
from fuzz.scope import ANY, FLOATS
from fuzz.spelling import (
    INT64_MAX,
    any_axis,
    cut,
    partition,
    reduce,
    signed,
    split,
    squeeze,
    unsqueeze,
)


def divisible(g):
    """A value, one of its axes that has a fixed size above one, and that size."""
    x = g.pick()
    if not any(fixed(size) and 1 < size < 9 for size in x.dims):
        x = g.fresh(g.shuffled([*x.dims[1:], g.between(2, 6)]), g.one(*ANY))
    axis = g.one(*(a for a, size in enumerate(x.dims) if fixed(size) and 1 < size < 9))
    return x, axis, x.dims[axis]


def spoiled(g, items):
    if not g.chance(0.3):
        return items
    return g.one(g.shuffled(items), items[1:], items[:-1], [*items, items[0]]) or items


def _joined(g, parts, axis, rank):
    return g.Concat(*parts, axis=any_axis(g, rank) if g.miss() else signed(g, axis, rank))


@motif(4)
def concats(g):
    y = g.pick()
    axis, dtype, rank = g.between(0, y.rank - 1), y.dtype, y.rank
    for _ in range(g.between(1, 3)):
        axis = g.between(0, rank - 1) if g.miss() else axis
        parts = [y]
        for _ in range(g.between(0, 2)):
            dims = y.dims
            dims[axis] = g.one(0, 1, 2, g.any_dim())
            parts.append(g.like(dims, dtype))
        y = g.Concat(*g.shuffled(parts), axis=signed(g, axis, rank))
    return y


@motif(4)
def split_concat(g):
    x, axis, size = divisible(g)
    parts = split(
        g, x, signed(g, axis, x.rank), g.one(partition(g, size), partition(g, size), 1, 2)
    )
    if g.chance(0.25):
        return g.some(parts)
    return _joined(g, spoiled(g, parts), axis, x.rank)


@motif(2)
def concat_then_part(g):
    x, axis, size = divisible(g)
    y = g.Concat(x, g.like(x.dims, x.dtype), axis=axis)
    edge = size + g.miss()
    return g.one(
        lambda: split(g, y, axis, [edge, 2 * size - edge]),
        lambda: cut(g, y, *g.one(([0], [edge]), ([edge], [INT64_MAX])), [axis]),
        lambda: g.Gather(y, np.int64(g.between(-size, size)), axis=axis),
    )()


@motif(4)
def sibling_slices(g):
    x, axis, size = divisible(g)
    spans = [list(span) for span in pairwise([0, *accumulate(partition(g, size))])]
    spans[-1][1] = g.one(size, INT64_MAX)
    if g.miss():
        g.one(*spans)[g.one(0, 1)] -= 1
    if g.miss():
        axis = g.between(0, x.rank - 1)
    parts = [
        cut(
            g,
            x,
            [g.one(start, start - size) if start >= 0 else start],
            [end],
            [signed(g, axis, x.rank)],
            [2] if g.chance(0.05) else None,
        )
        for start, end in spoiled(g, spans)
    ]
    return _joined(g, parts, axis, x.rank) if g.chance(0.3) else parts


@motif(3)
def sibling_gathers(g):
    x, axis, size = divisible(g)
    require(size < 5)
    scalar, dtype = g.chance(0.7), g.one(I64, I64, I32)
    indices = [signed(g, index, size) for index in spoiled(g, list(range(size)))]
    parts = [g.Gather(x, np.array(i if scalar else [i], dtype), axis=axis) for i in indices]
    if g.chance(0.7):
        return parts
    return _joined(g, [unsqueeze(g, p, [axis]) if scalar else p for p in parts], axis, x.rank)


@motif(4)
def one_index(g):
    x = g.pick(filled=True)
    axis = g.between(0, x.rank - 1)
    size = least(x.dims[axis])
    index, spelled = g.between(-size, size - 1), signed(g, axis, x.rank)
    other = any_axis(g, x.rank) if g.miss() else signed(g, axis, x.rank)
    return g.one(
        lambda: squeeze(g, cut(g, x, [index], [index + 1 or INT64_MAX], [spelled]), [other]),
        lambda: unsqueeze(g, g.Gather(x, np.int64(index), axis=spelled), [other]),
        lambda: squeeze(g, g.Gather(x, [index], axis=spelled), [other]),
        lambda: g.Gather(x, spoiled(g, list(range(size))), axis=spelled),
    )()


@motif(3)
def reduce_unsqueeze(g):
    x = g.pick(FLOATS, filled=True)
    axes, keep = g.some(range(x.rank)), g.chance(0.3)
    op = g.one("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2")
    y = reduce(g, op, x, [signed(g, axis, x.rank) for axis in axes], keepdims=int(keep))
    if g.miss():
        axes = g.some(range(x.rank))
    return (squeeze if keep and g.chance(0.8) else unsqueeze)(
        g, y, [signed(g, a, x.rank) for a in axes]
    )


@motif(5)
def sequences(g):
    require(g.opset >= 11)
    x, axis, size = divisible(g)
    others = [g.like(x.dims, x.dtype) for _ in range(2)]
    # ONNX Runtime joins empty tensors of any shape, and leaves gaps in the result unwritten.
    sizes, spelled = [n for n in partition(g, size) if n], signed(g, axis, x.rank)
    sequence, length = g.one(
        lambda: (g.SequenceConstruct(x, *others), 3),
        lambda: (g.SequenceInsert(g.SequenceEmpty(dtype=code(x.dtype)), x), 1),
        lambda: (g.SplitToSequence(x, axis=spelled, keepdims=g.one(None, 0, 1)), size),
        lambda: (g.SplitToSequence(x, sizes, axis=spelled), len(sizes)),
        lambda: (g.SplitToSequence(x, np.int64(2), axis=spelled), (size + 1) // 2),
        lambda: (g.SplitToSequence(x, axis=any_axis(g, x.rank)), 1),
    )()
    keeps_rank = sequence.step.attributes.get("keepdims") != 0
    for _ in range(g.between(0, 2) if keeps_rank and x.filled else 0):
        if length > 1 and g.chance(0.3):
            position = g.one(None, np.int64(g.between(-length, length - 1)))
            sequence, length = g.SequenceErase(sequence, position), length - 1
        else:
            position = g.one(None, np.int64(g.between(-length, length)))
            sequence, length = g.SequenceInsert(sequence, g.one(*others), position), length + 1
    uses = [
        lambda: g.SequenceAt(sequence, np.int64(g.between(-length, length - 1))),
        lambda: g.SequenceAt(sequence, np.int64(g.between(-length, length - 1))),
        lambda: g.SequenceAt(sequence, g.varying(0, -1)),
        lambda: g.SequenceLength(sequence),
        lambda: g.ConcatFromSequence(
            sequence, axis=spelled, new_axis=g.one(None, 0, int(x.filled))
        ),
    ]
    return [use() for use in g.some(uses, 3)]
