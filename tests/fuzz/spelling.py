"""Operators whose attributes became inputs, spelled for the model's opset."""

import numpy as np
from onnx import numpy_helper

from fuzz.draft import code, require

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1


def signed(g, axis, rank):
    """The axis, counted from the end now and then."""
    return axis - rank if g.opset >= 11 and g.chance(0.35) else axis


def any_axis(g, rank):
    return signed(g, g.between(0, rank - 1), rank)


def _with_axes(g, op, since, x, axes, **attributes):
    if g.opset >= since:
        return g.op(op, x, axes, **attributes)
    require(axes is None or (isinstance(axes, list) and axes))
    return g.op(op, x, axes=axes, **attributes)


def squeeze(g, x, axes):
    # Before opset 11, the checker gets the rank wrong unless the axes are in order.
    axes = sorted(axes) if axes and g.opset < 11 else axes
    return _with_axes(g, "Squeeze", 13, x, axes)


def unsqueeze(g, x, axes):
    return _with_axes(g, "Unsqueeze", 13, x, axes)


def reduce(g, op, x, axes=None, **attributes):
    return _with_axes(g, op, 13 if op == "ReduceSum" else 18, x, axes, **attributes)


def cast(g, x, dtype):
    return g.Cast(x, to=code(dtype))


def filled(g, shape, number, dtype):
    return g.ConstantOfShape(shape, value=numpy_helper.from_array(np.array([number], dtype)))


def cut(g, x, starts, ends, axes=None, steps=None):
    if g.opset >= 10:
        return g.Slice(x, starts, ends, axes, steps)
    require(isinstance(starts, list) and isinstance(ends, list) and set(steps or ()) <= {1})
    return g.Slice(x, starts=starts, ends=ends, axes=axes)


def pad(g, x, pads, value=None, mode=None):
    if g.opset < 11:
        require(isinstance(pads, list))
        return g.Pad(x, pads=pads, mode=mode, value=None if value is None else float(value))
    if g.opset >= 18 and isinstance(pads, list) and g.chance(0.3):
        rank = len(pads) // 2
        axes = g.shuffled(a for a in range(rank) if pads[a] or pads[a + rank] or a == rank - 1)
        pads = [pads[a + side] for side in (0, rank) for a in axes]
        return g.Pad(x, pads, value, [signed(g, a, rank) for a in axes], mode=mode)
    return g.Pad(x, pads, value, mode=mode)


def clip(g, x, low, high):
    if g.opset >= 11:
        return g.Clip(x, low, high)
    low, high = (None if bound is None else float(bound) for bound in (low, high))
    return g.Clip(x, min=low, max=high)


def split(g, x, axis, parts):
    """Split into parts of the given sizes, or into a number of equal parts."""
    if isinstance(parts, int):
        return g.Split(x, axis=axis, outputs=parts, num_outputs=parts if g.opset >= 18 else None)
    if g.opset >= 13:
        return g.Split(x, parts, axis=axis, outputs=len(parts))
    return g.Split(x, axis=axis, split=parts, outputs=len(parts))


def partition(g, size):
    """Two or three sizes that add up to `size`."""
    edges = [0, *sorted(g.some(range(1, size))), size] if g.chance(0.9) else [0, 0, size]
    return np.diff(edges).tolist()
