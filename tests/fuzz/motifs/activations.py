"""Activations and normalizations, written out in elementary operators."""

import math

import numpy as np

from fuzz.compose import motif
from fuzz.draft import F32, fixed, require
from fuzz.scope import FLOATS
from fuzz.spelling import cast, clip, reduce, signed


def _near(g, x, number):
    """A constant that a pattern calls for, now and then a little off or of a wider shape."""
    shape = g.one([1], [1] * (x.rank + 1)) if g.chance(0.06) else []
    return np.full(shape, number * (g.one(1.01, 0.9) if g.chance(0.06) else 1), x.dtype)


def _same(g, x):
    """The value that a pattern reads a second time, or now and then another."""
    return g.like(x.dims, x.dtype) if g.chance(0.08) else x


def _product(g, *factors):
    first, *others = g.shuffled(factors)
    for factor in others:
        first = g.either_way("Mul", first, factor)
    return first


def _divided(g, y, x, number):
    if g.chance():
        return g.Div(y, _near(g, x, number))
    return g.either_way("Mul", y, _near(g, x, 1 / number))


@motif(4)
def hard_activation(g):
    x = g.pick(FLOATS)
    x = g.Mul(x, 2.5) if g.chance(0.4) else x
    if g.chance(0.2):
        gate = g.HardSigmoid(
            x, alpha=g.one(1 / 6, 1 / 6, None, 0.17), beta=g.one(None, 0.5, 0.5, 0.4)
        )
        return g.either_way("Mul", _same(g, x), gate)
    if g.chance(0.25):
        line = g.either_way("Add", _divided(g, x, x, g.one(6, 5)), _near(g, x, 0.5))
        gate = clip(g, line, 0, 1.1 if g.miss() else 1)
        return g.either_way("Mul", _same(g, x), gate) if g.chance() else gate
    ramp = clip(
        g,
        g.either_way("Add", x, _near(g, x, 3)),
        *(g.one((0, 4), (1.5, 6), (0, None)) if g.miss() else (0, 6)),
    )
    return g.one(
        lambda: _divided(g, ramp, x, 6),
        lambda: _divided(g, g.either_way("Mul", _same(g, x), ramp), x, 6),
        lambda: g.either_way("Mul", _same(g, x), _divided(g, ramp, x, 6)),
    )()


@motif(6)
def gelu(g):
    x = g.pick((F32,))
    curve = g.Erf(_divided(g, x, x, math.sqrt(2))) if g.chance() else g.Tanh(_tanh_argument(g, x))
    gate = g.either_way("Sub" if g.chance(0.05) else "Add", curve, _near(g, x, 1))
    return _product(g, _same(g, x), gate, _near(g, x, 0.5))


def _tanh_argument(g, x):
    root, cubic = _near(g, x, g.one(math.sqrt(2 / math.pi), 0.7978845608)), _near(g, x, 0.044715)
    if g.chance(0.25):
        return _product(g, x, root, g.either_way("Add", _product(g, cubic, x, x), _near(g, x, 1)))
    cube = g.Pow(x, 2 if g.miss() else 3) if g.chance() else _product(g, x, x, _same(g, x))
    return _product(g, root, g.either_way("Add", _same(g, x), _product(g, cube, cubic)))


@motif(2)
def gated(g):
    x = g.pick(FLOATS)
    gate = g.one(
        lambda: g.Sigmoid(x), lambda: g.partner(x), lambda: g.data(g.small_shape(x), x.dtype)
    )()
    y = g.either_way("Mul", x, gate)
    return g.either_way("Sub" if g.miss() else "Add", _same(g, x), y) if g.chance(0.8) else y


def spread_out(g):
    """A value that varies enough along its last axis to be normalized without amplifying rounding."""

    def fits(v):
        if v.dtype != F32 or v.rank < 2 or not v.filled or not fixed(v.dims[-1]):
            return False
        return all((a.std(-1) > 0.3 + 0.1 * np.abs(a).max()).all() for a in v.arrays)

    if not g.repeats and (x := g.existing(fits)):
        return x
    dims = [*(g.one(1, 2, 4, g.wide_dim(1)) for _ in range(g.between(1, 2))), g.one(3, 4, 4, 6)]
    shapes = zip(*map(g.draft.sizes, dims), strict=True)
    ramp = np.linspace(-1.5, 1.5, dims[-1])
    return g.given(
        [g.rng.permuted(ramp + g.data(shape) * 0.2, axis=-1) + 0.3 for shape in shapes],
        g.one(*FLOATS),
    )


@motif(8)
def normalization(g):
    x = spread_out(g)
    axes, epsilon = list(range(x.rank - g.one(1, 1, 1, 2), x.rank)), g.one(1e-5, 1e-6, 1e-12, 0.1)
    if g.miss():
        axes, epsilon = [g.between(0, x.rank - 2)], 0.5

    def mean(y):
        chosen = [x.rank - 1] if g.chance(0.05) else axes
        return reduce(
            g, "ReduceMean", y, [signed(g, a, x.rank) for a in chosen], keepdims=g.one(None, 1)
        )

    y = cast(g, x, x.dtype) if g.chance(0.1) else x
    centred = y
    if g.chance(0.6):
        average = mean(y)
        centred = g.Sub(average, y) if g.chance(0.05) else g.Sub(y, average)
        y = g.Sub(y, average) if g.chance(0.2) else centred
    square = (
        g.Pow(centred, np.array(4 if g.chance(0.05) else 2, x.dtype))
        if g.chance(0.7)
        else g.Mul(centred, centred)
    )
    deviation = g.Sqrt(g.either_way("Add", mean(square), _near(g, x, epsilon)))
    y = g.one(
        lambda: g.Div(y, deviation),
        lambda: g.Div(y, deviation),
        lambda: g.either_way("Mul", y, g.Reciprocal(deviation)),
        lambda: g.either_way("Mul", y, g.Div(_near(g, x, 1), deviation)),
    )()
    for op in ("Mul", "Add"):
        if g.chance(0.75):
            shape = g.small_shape(x) if g.miss() else x.dims[g.one(axes[0], -1) :]
            y = g.either_way(
                op, y, g.factors(shape, x.dtype) if fixed(*shape) else g.like(shape, x.dtype)
            )
    return y


@motif(1)
def fused_normalization(g):
    require(g.opset >= 17)
    x = spread_out(g)
    scale, bias = (g.factors(x.dims[-1:], x.dtype) for _ in range(2))
    y, *statistics = g.LayerNormalization(x, scale, g.one(None, bias), outputs=g.between(1, 3))
    y = g.either_way(g.one("Mul", "Add"), y, g.factors(g.small_shape(x), x.dtype))
    return [y, *(value for value in statistics if g.chance(0.3))]
