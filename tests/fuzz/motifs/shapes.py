"""Shape arithmetic as exporters write it, and the operators that it feeds."""

import numpy as np

from fuzz.compose import motif
from fuzz.draft import F32, I32, I64, fixed, require
from fuzz.scope import NUMBERS
from fuzz.spelling import INT64_MAX, cast, cut, filled, pad, reduce, signed, squeeze, unsqueeze


def size_of(g, x, axis):
    """The size of one axis, as a scalar."""
    if g.chance(0.2):
        return squeeze(g, shape_part(g, x, axis, axis + 1), g.one([0], None))
    index = np.array(signed(g, axis, x.rank), g.one(I64, I64, I32))
    return g.Gather(g.Shape(x), index, axis=g.one(None, 0))


def shape_part(g, x, start, end):
    if start < end and g.chance(0.25):
        return g.Gather(g.Shape(x), [signed(g, axis, x.rank) for axis in range(start, end)])
    start = g.one(start, start - x.rank) if start < x.rank else start
    end = g.one(end, end - x.rank if end < x.rank else INT64_MAX)
    if g.opset >= 15 and g.chance():
        return g.Shape(x, start=start or None, end=None if end == INT64_MAX else end)
    return cut(g, g.Shape(x), [start], [end], g.one(None, [0]))


def entry(g, x, axis):
    """The size of one axis, as a vector of one element."""
    if fixed(x.dims[axis]) and g.chance(0.4):
        return [x.dims[axis]]
    if g.chance():
        return detour(g, shape_part(g, x, axis, axis + 1))
    return unsqueeze(g, detour(g, size_of(g, x, axis)), [0])


def detour(g, n):
    """Most often the same number, by a longer way."""
    if g.chance(0.75):
        return n
    k = np.int64(g.between(2, 3))
    return g.one(
        lambda: cast(g, cast(g, n, g.one(I32, I32, F32)), I64),
        lambda: g.Sub(g.Add(n, k), k),
        lambda: g.Div(g.either_way("Mul", n, k), k),
        lambda: g.Neg(g.Neg(n)),
        lambda: g.Mul(n, np.int64(1)),
        lambda: g.Max(n, np.int64(g.one(0, 0, 1))),
        lambda: g.Min(n, np.int64(g.one(INT64_MAX, 3))),
        lambda: g.Add(g.Mul(g.Div(n, k), k), g.Mod(n, k)),
    )()


def vector(g, entries):
    return g.Concat(*entries, axis=0)


def _as_value(g, item):
    return g.const(item, I64) if isinstance(item, list) else item


def any_size(g):
    x = g.pick()
    return g.Size(x) if g.chance(0.1) else size_of(g, x, g.between(0, x.rank - 1))


def formula(g, depth=2):
    """An integer scalar computed from sizes, which may be negative."""
    if not depth:
        return any_size(g)
    n, k = formula(g, depth - 1), np.int64(g.one(-3, -2, -1, 1, 2, 2, 3, 4))
    return g.one(
        lambda: g.either_way(g.one("Add", "Sub", "Sub", "Mul"), n, k),
        lambda: g.either_way(g.one("Add", "Sub", "Mul", "Min", "Max"), n, g.one(n, any_size(g))),
        lambda: g.op(g.one("Div", "Mod", "Min", "Max"), n, k),
        lambda: g.op(g.one("Div", "Mod"), g.Sub(n, np.int64(3)), k),
        lambda: g.Mul(g.Div(n, k), k),
        lambda: g.op(g.one("Neg", "Abs"), n),
        lambda: cast(g, g.Add(cast(g, n, I32), np.int32(k)), I64),
    )()


def size_test(g):
    n = formula(g, g.one(0, 0, 1))
    other = any_size(g) if g.chance(0.3) else np.int64(g.one(-1, 0, 0, 1, 1, 2, 3))
    if g.chance(0.15):
        return cast(g, n, bool)
    tests = ["Equal", "Equal", "Less", "Greater"] + ["LessOrEqual", "GreaterOrEqual"] * (
        g.opset >= 12
    )
    return g.either_way(g.one(*tests), n, other)


@motif(4)
def size_arithmetic(g):
    return size_test(g) if g.chance(0.3) else formula(g, g.between(1, 3))


@motif(3)
def shape_vector(g):
    x = g.pick()
    if g.opset >= 15 and g.chance(0.3):
        return g.Shape(x, start=g.between(-5, 4), end=g.one(None, g.between(-5, 5)))
    shape = g.Shape(x)
    return g.one(
        lambda: g.Size(shape),
        lambda: g.Shape(shape),
        lambda: reduce(
            g, g.one("ReduceProd", "ReduceSum", "ReduceMax"), shape, keepdims=g.one(0, 1)
        ),
        lambda: cut(g, shape, [g.between(-5, 4)], [g.between(-5, 5)], [0], [g.one(1, 1, 2, -1)]),
        lambda: g.Gather(vector(g, [shape, [7], g.Shape(g.pick())]), [g.between(-3, 2), 0]),
        lambda: g.either_way(g.one("Add", "Sub", "Mul", "Equal"), shape, g.data([x.rank], I64)),
        lambda: g.Where(g.Equal(shape, [g.one(-1, 0, 1, 2)]), [5], shape),
        lambda: g.Gather(unsqueeze(g, shape, [g.one(0, 1)]), np.int64(0), axis=g.one(0, 1)),
        lambda: cast(g, shape, g.one(I32, F32, bool)),
    )()


@motif(9)
def computed_reshape(g):
    x = g.pick()
    groups = [[axis] for axis in range(x.rank)]
    style = g.one("same", "merge", "merge", "swap", "insert", "divide")
    at = g.between(0, x.rank - 1)
    if style == "merge":
        groups[at : at + 2] = [list(range(x.rank))[at : at + 2]]
    elif style == "swap":
        groups = g.shuffled(groups)
    entries = [_product(g, x, axes) for axes in groups]
    if style == "insert":
        entries.insert(at, [1])
    elif style == "divide":
        require(all(size % 2 == 0 for size in g.draft.sizes(x.dims[at])))
        entries[at : at + 1] = g.shuffled([[2], g.Div(_as_value(g, entries[at]), [2])])
    allowzero = g.one(None, 0, 1) if g.opset >= 14 else None
    if g.chance(0.35):
        entries[g.between(0, len(entries) - 1)] = [-1]
    if not allowzero and g.chance(0.2):
        entries[0] = [0]
    source = g.one(lambda: x, lambda: x, lambda: g.Flatten(x), lambda: g.like(x.dims))()
    return g.Reshape(source, vector(g, entries), allowzero=allowzero)


def _product(g, x, axes):
    if len(axes) == 1:
        return entry(g, x, axes[0])
    if g.chance():
        return reduce(g, "ReduceProd", shape_part(g, x, axes[0], axes[-1] + 1), keepdims=1)
    return g.Mul(*(entry(g, x, axis) for axis in axes))


@motif(2)
def reshape_like(g):
    x = g.pick()
    other = g.like(g.one(x.dims, g.shuffled(x.dims)))
    return g.Reshape(x, detour(g, g.Shape(g.one(x, other))))


@motif(4)
def computed_expand(g):
    x = g.pick()
    other = g.partner(x)
    if g.chance() or not other.rank:
        return g.Expand(x, g.Shape(other))
    shape = vector(g, [[-1] if g.chance(0.3) else entry(g, other, a) for a in range(other.rank)])
    if g.chance():
        shape = g.Reshape(shape, [-1])
    ones = filled(g, g.Shape(shape), 1, I64)
    return g.Expand(x, g.Where(g.Equal(shape, g.Mul(ones, np.int64(-1))), ones, shape))


@motif(4)
def computed_slice(g):
    x = g.pick()
    axis = g.between(0, x.rank - 1)

    def bound():
        return g.one(
            lambda: entry(g, x, axis),
            lambda: unsqueeze(g, formula(g, g.one(0, 1)), [0]),
            lambda: g.varying([-2], [0], [1], [9]),
        )()

    start = g.one(lambda: [0], lambda: [g.between(-3, 2)], bound)()
    y = cut(g, x, start, bound(), [signed(g, axis, x.rank)], g.one(None, [1], [2], [-1]))
    return y, g.Shape(y)


@motif(2)
def table_prefix(g):
    """Position embeddings cut to the input's length, which the table may not reach."""
    x = g.pick()
    table = g.weights(g.one(3, 4, 16), 2)
    y = cut(g, table, [0], entry(g, x, g.between(0, x.rank - 1)), [0])
    return y, size_of(g, y, 0)


@motif(5)
def computed_size(g):
    x = g.pick(NUMBERS, ranks=(1, 2, 3))
    n = formula(g, g.one(0, 0, 1))
    require(all(abs(size) < 12 for size in n.arrays))
    n1 = unsqueeze(g, n, [0])
    y = g.one(
        lambda: g.Tile(x, vector(g, g.shuffled([n1] + [[1]] * (x.rank - 1)))),
        lambda: pad(g, x, vector(g, g.shuffled([g.Abs(n1)] + [[0]] * (2 * x.rank - 1)))),
        lambda: filled(g, vector(g, g.shuffled([n1, [2]])), g.one(0, 1, 2), x.dtype),
        lambda: g.either_way(
            g.one("Add", "Mul"), x, filled(g, g.Shape(g.partner(x)), g.one(0, 1), x.dtype)
        ),
        lambda: g.Range(np.int64(g.one(0, 0, 1, 3)), n, np.int64(g.one(1, 1, 2))),
        lambda: g.Range(n, np.int64(g.one(-1, 0, 6)), np.int64(g.one(-1, -2, 1))),
        lambda: g.Gather(x, g.Range(np.int64(0), size_of(g, x, 0), np.int64(g.one(1, 1, 2)))),
    )()
    return y, g.Shape(y)
