"""Tiny valid models that a plausible rewrite gets wrong.

Each case returns a model and its input sets, and its docstring says what must hold afterwards.
"""

import numpy as np
from onnx import TensorProto, helper
from support import build, f32, i64, rand

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1
CASES = {}


def case(function):
    """Register a function of a random generator returning (model, input sets)."""
    CASES[function.__name__] = function
    return function


def batch_norm(rng, channels, suffix=""):
    """Return BatchNormalization parameters named scale, bias, mean and var."""
    params = {name: rand(rng, channels) for name in ("scale", "bias", "mean")}
    params["var"] = np.abs(rand(rng, channels)) + np.float32(0.5)
    return {name + suffix: value for name, value in params.items()}


def both_branches(**inputs):
    """Return two input sets, with `flag` true and false."""
    return [{**inputs, "flag": np.array(flag)} for flag in (True, False)]


# Fusions into Conv, ConvTranspose and Gemm


@case
def conv_bn_shared_weight(rng):
    """Two Conv+BN pairs share one weight; neither may see the other's scaling."""
    model = build(
        """g (float[1,2,5,5] x, float[1,2,5,5] z) => (float[1,3,3,3] y1, float[1,3,3,3] y2) {
            c1 = Conv(x, w, b)
            y1 = BatchNormalization(c1, scale1, bias1, mean1, var1)
            c2 = Conv(z, w, b)
            y2 = BatchNormalization(c2, scale2, bias2, mean2, var2)
        }""",
        w=rand(rng, 3, 2, 3, 3),
        b=rand(rng, 3),
        **batch_norm(rng, 3, "1"),
        **batch_norm(rng, 3, "2"),
    )
    return model, [{"x": rand(rng, 1, 2, 5, 5), "z": rand(rng, 1, 2, 5, 5)}]


@case
def conv_bn_conv_is_output(rng):
    """The Conv result is a graph output and must keep its value from before BN."""
    model = build(
        """g (float[1,2,5,5] x) => (float[1,3,3,3] c, float[1,3,3,3] y) {
            c = Conv(x, w)
            y = BatchNormalization(c, scale, bias, mean, var)
        }""",
        w=rand(rng, 3, 2, 3, 3),
        **batch_norm(rng, 3),
    )
    return model, [{"x": rand(rng, 1, 2, 5, 5)}]


@case
def conv_bn_second_consumer(rng):
    """A residual Add reads the Conv result and must get the value from before BN."""
    model = build(
        """g (float[1,2,5,5] x) => (float[1,3,3,3] y) {
            c = Conv(x, w)
            n = BatchNormalization(c, scale, bias, mean, var)
            y = Add(c, n)
        }""",
        w=rand(rng, 3, 2, 3, 3),
        **batch_norm(rng, 3),
    )
    return model, [{"x": rand(rng, 1, 2, 5, 5)}]


@case
def convtranspose_bn_grouped(rng):
    """BN scales of a grouped ConvTranspose must be applied per group, with the given epsilon."""
    model = build(
        """g (float[1,4,3,3] x) => (float[1,4,4,4] y) {
            c = ConvTranspose <group = 2> (x, w)
            y = BatchNormalization <epsilon = 0.1> (c, scale, bias, mean, var)
        }""",
        w=rand(rng, 4, 2, 2, 2),
        **batch_norm(rng, 4),
    )
    return model, [{"x": rand(rng, 1, 4, 3, 3)}]


@case
def conv_add_not_per_channel(rng):
    """A rank-1 constant after Conv broadcasts over width and must not become a bias."""
    model = build(
        """g (float[1,2,5,5] x) => (float[1,3,3,3] y1, float[1,3,3,3] y2) {
            c1 = Conv(x, w1)
            y1 = Add(c1, k)
            c2 = Conv(x, w2)
            y2 = Mul(c2, k)
        }""",
        w1=rand(rng, 3, 2, 3, 3),
        w2=rand(rng, 3, 2, 3, 3),
        k=rand(rng, 3),
    )
    return model, [{"x": rand(rng, 1, 2, 5, 5)}]


@case
def matmul_add_widens(rng):
    """Add broadcasts the MatMul result to a larger shape, which Gemm cannot do."""
    model = build(
        "g (float[1,3] x) => (float[5,4] y) { m = MatMul(x, w)  y = Add(m, b) }",
        w=rand(rng, 3, 4),
        b=rand(rng, 5, 4),
    )
    return model, [{"x": rand(rng, 1, 3)}]


# Padding


def pad_then(rng, pad, consumer, out_shape, **initializers):
    """Build a one-pixel spatial Pad feeding one consumer, with all-negative input."""
    model = build(
        f"g (float[1,1,4,4] x) => (float[{out_shape}] y) {{ p = {pad}  y = {consumer} }}",
        pads=i64([0, 0, 1, 1, 0, 0, 1, 1]),
        **initializers,
    )
    return model, [{"x": -1 - np.abs(rand(rng, 1, 1, 4, 4))}]


@case
def pad_nonzero_conv(rng):
    """Padding with 1.5 must not become Conv's zero padding."""
    return pad_then(
        rng, "Pad(x, pads, v)", "Conv(p, w)", "1,1,4,4", v=f32(1.5), w=rand(rng, 1, 1, 3, 3)
    )


@case
def pad_reflect_conv(rng):
    """Reflect padding must not become Conv's zero padding."""
    return pad_then(
        rng, 'Pad <mode = "reflect"> (x, pads)', "Conv(p, w)", "1,1,4,4", w=rand(rng, 1, 1, 3, 3)
    )


@case
def pad_zero_maxpool(rng):
    """Padded zeros must win the maximum over negative input."""
    return pad_then(rng, "Pad(x, pads)", "MaxPool <kernel_shape = [3,3]> (p)", "1,1,4,4")


@case
def pad_averagepool(rng):
    """Explicit zeros must count in the average while the pool's own padding does not."""
    return pad_then(
        rng, "Pad(x, pads)", "AveragePool <kernel_shape = [3,3], pads = [1,1,1,1]> (p)", "1,1,6,6"
    )


# Shapes


@case
def reshape_zero_copies_dim(rng):
    """A 0 in the second Reshape copies a dim of the first Reshape's result, not of x."""
    model = build(
        "g (float[N,3,4] x) => (float[M,2,2] y) { r = Reshape(x, s1)  y = Reshape(r, s2) }",
        s1=i64([-1, 4]),
        s2=i64([0, 2, 2]),
    )
    return model, [{"x": rand(rng, n, 3, 4)} for n in (2, 1)]


@case
def reshape_empty_batch(rng):
    """A computed shape must not become [0, -1], which is ambiguous for an empty batch."""
    model = build(
        """g (float[N,C,4] x) => (float[N,C,2,2] y, float[N,K] z) {
            lead = Shape <end = 2> (x)
            s1 = Concat <axis = 0> (lead, tail)
            y = Reshape(x, s1)
            n = Shape <end = 1> (x)
            c = Shape <start = 1, end = 2> (x)
            k = Mul(c, four)
            s2 = Concat <axis = 0> (n, k)
            z = Reshape(x, s2)
        }""",
        tail=i64([2, 2]),
        four=i64([4]),
    )
    return model, [{"x": rand(rng, n, c, 4)} for n, c in ((2, 3), (1, 5), (0, 3))]


def expand_like_other_input(rng, dim):
    """Expand `a` to the shape of `b`, where both declare the dynamic dim `dim`."""
    model = build(
        """g (float[D,2] a, float[D,2] b) => (float[?,2] y, int64[1] extra) {
            sa = Shape(a)
            sb = Shape(b)
            e = Expand(a, sb)
            y = Neg(e)
            na = Gather(sa, zero)
            nb = Gather(sb, zero)
            extra = Sub(nb, na)
        }""",
        zero=i64([0]),
    )
    for value in model.graph.input:
        value.type.tensor_type.shape.dim[0].dim_param = dim
    return model, [{"a": rand(rng, n, 2), "b": rand(rng, 3, 2)} for n in (3, 1)]


@case
def dims_both_question_mark(rng):
    """Two dims named "?" are unrelated and must not be assumed equal."""
    return expand_like_other_input(rng, "?")


@case
def dims_same_param_differ(rng):
    """Two dims share a name yet differ at run time (the spec forbids it, runtimes allow it)."""
    return expand_like_other_input(rng, "batch")


@case
def dim_value_minus_one(rng):
    """A dim declared as -1 is dynamic and must not be folded as the number -1."""
    model = build("g (float[1,2] x) => (int64[2] s, float[?,2] y) { s = Shape(x)  y = Relu(x) }")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1
    return model, [{"x": rand(rng, n, 2)} for n in (1, 3)]


@case
def stale_value_info(rng):
    """A batch size of 1 left behind in value_info must not be baked into the graph."""
    model = build(
        "g (float[N,4] x) => (int64[2] s, float[?,4] y) { h = Relu(x)  s = Shape(h)  y = Neg(h) }"
    )
    model.graph.value_info.append(helper.make_tensor_value_info("h", TensorProto.FLOAT, [1, 4]))
    return model, [{"x": rand(rng, n, 4)} for n in (1, 3)]


@case
def slice_extremes(rng):
    """Full-range slices with step -1 or 2 are not no-ops, and folding must clamp INT64 limits."""
    model = build(
        """g (float[5] x) => (float[5] flipped, float[3] strided, float[5] folded) {
            flipped = Slice(x, high, low, axis, back)
            strided = Slice(x, zero, high, axis, two)
            k = Slice(table, back, low, axis, back)
            folded = Add(x, k)
        }""",
        high=i64([INT64_MAX]),
        low=i64([INT64_MIN]),
        axis=i64([0]),
        zero=i64([0]),
        back=i64([-1]),
        two=i64([2]),
        table=rand(rng, 5),
    )
    return model, [{"x": rand(rng, 5)}]


@case
def transpose_default_perm(rng):
    """A Transpose without perm reverses the axes and must compose correctly."""
    model = build(
        "g (float[2,2,2] x) => (float[2,2,2] y) { t = Transpose(x)  y = Transpose <perm = [1,2,0]> (t) }"
    )
    return model, [{"x": rand(rng, 2, 2, 2)}]


# Arithmetic and constant folding


@case
def cast_float_int_float(rng):
    """A round trip through int32 truncates and must be kept."""
    model = build(
        "g (float[4] x) => (float[4] y) { i = Cast <to = 6> (x)  f = Cast <to = 1> (i)  y = Neg(f) }"
    )
    return model, [{"x": f32([1.7, -1.7, 0.4, 250.5])}]


@case
def cast_float_half_float(rng):
    """A round trip through float16 rounds and overflows and must be kept."""
    model = build(
        "g (float[4] x) => (float[4] y) { h = Cast <to = 10> (x)  f = Cast <to = 1> (h)  y = Neg(f) }"
    )
    return model, [{"x": f32([2049.0, 1e6, 1e-9, 0.1])}]


@case
def neutral_operand_broadcasts(rng):
    """x*1 and x+0 enlarge x by broadcasting and must keep doing so."""
    model = build(
        """g (float[3] x) => (float[2,3] y1, float[1,1,3] y2) {
            m = Mul(x, ones)
            y1 = Relu(m)
            a = Add(x, zero)
            y2 = Neg(a)
        }""",
        ones=np.ones((2, 3), np.float32),
        zero=np.zeros((1, 1, 1), np.float32),
    )
    return model, [{"x": rand(rng, 3)}]


@case
def almost_neutral_operand(rng):
    """A tiny epsilon is not zero: removing it turns 0/eps into NaN."""
    model = build(
        "g (float[3] x) => (float[3] y) { d = Add(x, eps)  y = Div(x, d) }", eps=f32(1e-9)
    )
    return model, [{"x": f32([0, 1e-9, 2])}]


@case
def fold_integer_div_mod(rng):
    """Folded Div truncates toward zero; Mod takes the divisor's sign, fmod the dividend's."""
    model = build(
        """g (int64[4] x) => (int64[4] y1, int64[4] y2, int64[4] y3) {
            q = Div(a, b)              y1 = Add(x, q)
            m = Mod(a, b)              y2 = Add(x, m)
            f = Mod <fmod = 1> (c, b)  y3 = Add(x, f)
        }""",
        a=i64([-7, 7, -7, 2**60 + 3]),
        b=i64([2, -2, -2, 3]),
        c=i64([-7, 7, -7, 8]),
    )
    return model, [{"x": i64([0, 1, 2, 3])}]


def softmax_axis_one(rng, opset):
    """Apply Softmax(axis=1) to a rank-3 constant and to a rank-3 input."""
    model = build(
        """g (float[2,3,4] x) => (float[2,3,4] y) {
            folded = Softmax <axis = 1> (k)
            live = Softmax <axis = 1> (x)
            y = Add(folded, live)
        }""",
        opset=opset,
        k=rand(rng, 2, 3, 4),
    )
    return model, [{"x": rand(rng, 2, 3, 4)}]


@case
def softmax_opset11(rng):
    """Before opset 13 Softmax normalises over all axes from `axis` on, also when folded."""
    return softmax_axis_one(rng, 11)


@case
def softmax_opset13(rng):
    """From opset 13 Softmax normalises over `axis` alone, also when folded."""
    return softmax_axis_one(rng, 13)


@case
def equal_bytes_different_tensors(rng):
    """Initializers with equal bytes but another shape, type or zero sign must not be merged."""
    model = build(
        """g (float[2,2] x, int32[2] n) => (float[2,2] y1, float[2,2] y2, int32[2] y3, float[2,2] y4, float[2,2] y5) {
            y1 = Add(x, row)
            y2 = Add(x, column)
            y3 = Add(n, bits)
            y4 = Div(x, plus_zero)
            y5 = Div(x, minus_zero)
        }""",
        row=f32([[1, 2]]),
        column=f32([[1], [2]]),
        bits=f32([1, 2]).view(np.int32),
        plus_zero=f32([0.0]),
        minus_zero=f32([-0.0]),
    )
    return model, [{"x": rand(rng, 2, 2), "n": np.array([1, 2], np.int32)}]


@case
def optional_inputs_empty(rng):
    """Omitted inputs and outputs named "" must keep their position and are not values."""
    model = build(
        """g (float[1,1,2,2] x) => (float[1,1,4,4] y, float[1,1,2,2] z) {
            top = Clip(x, "", limit)
            bottom = Clip(x, limit)
            y = Resize <mode = "nearest"> (top, "", "", sizes)
            z, "" = Dropout(bottom)
        }""",
        limit=f32(0.1),
        sizes=i64([1, 1, 4, 4]),
    )
    return model, [{"x": f32([[[[-1, 2], [0, 3]]]])}]


# Randomness


@case
def random_twice(rng):
    """Two identical RandomUniformLike nodes must stay two independent draws."""
    model = build(
        """g (float[64] x) => (float all_equal) {
            a = RandomUniformLike(x)
            b = RandomUniformLike(x)
            same = Equal(a, b)
            f = Cast <to = 1> (same)
            all_equal = ReduceMin <keepdims = 0> (f)
        }"""
    )
    return model, [{"x": rand(rng, 64)}]


@case
def dropout_mask_used(rng):
    """Removing an inference Dropout must still provide its all-true mask."""
    model = build(
        """g (float[4] x) => (float[4] y) {
            d, mask = Dropout(x, ratio)
            m = Cast <to = 1> (mask)
            y = Add(d, m)
        }""",
        ratio=f32(0.5),
    )
    return model, [{"x": rand(rng, 4)}]


# The model's interface


@case
def identity_input_to_output(rng):
    """Identities from an input or initializer straight to outputs must keep every name."""
    model = build(
        """g (float[2] x) => (float[2] y1, float[2] y2, float[2] y3) {
            y1 = Identity(x)
            y2 = Identity(y1)
            y3 = Identity(k)
        }""",
        k=rand(rng, 2),
    )
    return model, [{"x": rand(rng, 2)}]


@case
def duplicate_outputs(rng):
    """Two outputs computed by identical nodes must both remain, under their own names."""
    model = build("g (float[3] x) => (float[3] y1, float[3] y2) { y1 = Relu(x)  y2 = Relu(x) }")
    return model, [{"x": rand(rng, 3)}]


@case
def unused_input(rng):
    """Inputs that nothing reads, or only their static shape, must still be accepted."""
    model = build(
        "g (float[3] x, float[3] spare, float[3] like) => (float[3] y) { s = Shape(like)  y = Expand(x, s) }"
    )
    return model, [{"x": rand(rng, 3), "spare": rand(rng, 3), "like": rand(rng, 3)}]


@case
def overridable_initializer(rng):
    """An initializer that is also an input is only a default and must not be folded."""
    model = build(
        "g (float[3] x, float[3] gain) => (float[3] y) { k = Neg(gain)  y = Mul(x, k) }",
        gain=rand(rng, 3),
    )
    return model, [{"x": rand(rng, 3)}, {"x": rand(rng, 3), "gain": rand(rng, 3)}]


@case
def ir3_initializers(rng):
    """Under IR version 3 every initializer, including a newly folded one, must be an input."""
    model = build(
        "g (float[2,3] x, float[4,3] w) => (float[2,4] y) { t = Transpose(w)  y = MatMul(x, t) }",
        opset=8,
        ir=3,
        w=rand(rng, 4, 3),
    )
    return model, [{"x": rand(rng, 2, 3)}]


@case
def metadata_and_docs(rng):
    """Metadata and doc strings of the model, graph, interface and surviving nodes must be kept."""
    model = build("g (float[3] x) => (float[3] y) { i = Identity(x)  y = Relu(i) }", ir=10)
    model.producer_name, model.producer_version = "exporter", "1.2"
    model.domain, model.model_version = "org.example", 7
    graph = model.graph
    graph.node[1].name = "activation"
    for index, item in enumerate((model, graph, graph.input[0], graph.output[0], graph.node[1])):
        item.doc_string = f"doc {index}"
        item.metadata_props.add(key=f"key{index}", value=f"value {index}")
    return model, [{"x": rand(rng, 3)}]


# Control flow


@case
def outer_value_in_nested_branch(rng):
    """A node, an Identity and an initializer read only two subgraphs down must stay reachable."""
    model = build(
        """g (float[3] x, bool flag, bool inner) => (float[3] y) {
            h = Relu(x)
            alias = Identity(h)
            y = If(flag) <
                then_branch = t () => (float[3] a) {
                    a = If(inner) <
                        then_branch = tt () => (float[3] aa) { aa = Add(alias, k) },
                        else_branch = te () => (float[3] ab) { ab = Identity(alias) }>
                },
                else_branch = e () => (float[3] b) { b = Neg(x) }>
        }""",
        k=rand(rng, 3),
    )
    x = rand(rng, 3)
    return model, both_branches(x=x, inner=np.array(True)) + both_branches(
        x=x, inner=np.array(False)
    )


@case
def if_inline_name_collision(rng):
    """Inlined branches of two constant Ifs use the same local names, which must be made unique."""
    model = build(
        """g (float[2] x) => (float[2] y) {
            p = If(yes) <
                then_branch = t1 () => (float[2] out) <float[2] k = {1, 2}> { tmp = Add(x, k)  out = Tanh(tmp) },
                else_branch = e1 () => (float[2] out) { out = Neg(x) }>
            y = If(yes) <
                then_branch = t2 () => (float[2] out) <float[2] k = {5, 7}> { tmp = Mul(p, k)  out = Sin(tmp) },
                else_branch = e2 () => (float[2] out) { out = Abs(p) }>
        }""",
        yes=np.array(True),
    )
    return model, [{"x": rand(rng, 2)}]


@case
def loop_zero_trips(rng):
    """With zero trips or a false first condition, the results are the initial values."""
    model = build(
        """g (float[2] x) => (float[2] y1, float[0,2] trace, float[2] y2) {
            y1, trace = Loop(zero, go, x) <body = b1 (int64 i, bool c, float[2] v) => (bool c2, float[2] v2, float[2] s) {
                c2 = Identity(c)  v2 = Add(v, v)  s = Neg(v)
            }>
            y2 = Loop(three, stop, x) <body = b2 (int64 i, bool c, float[2] v) => (bool c2, float[2] v2) {
                c2 = Identity(go)  v2 = Add(v, v)
            }>
        }""",
        zero=i64(0),
        three=i64(3),
        go=np.array(True),
        stop=np.array(False),
    )
    return model, [{"x": rand(rng, 2)}]


@case
def loop_scan_outputs(rng):
    """Scan outputs must be stacked on a new first axis, one row per iteration index."""
    model = build(
        """g (float[2] x) => (float[2] y, float[3,2] trace, int64[3] steps) {
            y, trace, steps = Loop(three, go, x) <
                body = b (int64 i, bool c, float[2] v) => (bool c2, float[2] v2, float[2] s, int64 step) {
                    c2 = Identity(c)
                    f = Cast <to = 1> (i)
                    v2 = Add(v, f)
                    s = Identity(v2)
                    step = Identity(i)
                }>
        }""",
        three=i64(3),
        go=np.array(True),
    )
    return model, [{"x": rand(rng, 2)}]


@case
def loop_carried_swap(rng):
    """Carried values are updated simultaneously, so three swaps exchange a and b."""
    model = build(
        """g (float[2] a, float[2] b) => (float[2] y1, float[2] y2) {
            y1, y2 = Loop(three, go, a, b) <
                body = swap (int64 i, bool c, float[2] p, float[2] q) => (bool c2, float[2] p2, float[2] q2) {
                    c2 = Identity(c)  p2 = Identity(q)  q2 = Identity(p)
                }>
        }""",
        three=i64(3),
        go=np.array(True),
    )
    return model, [{"a": rand(rng, 2), "b": rand(rng, 2)}]


@case
def loop_without_condition(rng):
    """A plain counted Loop (condition "") must keep its index, swap and pass-through when unrolled."""
    model = build(
        """g (float[2] a, float[2] b) => (float[2] y1, float[2] y2, float[2] y3) {
            y1, y2, y3 = Loop(three, "", a, b, a) <
                body = step (int64 i, bool c, float[2] p, float[2] q, float[2] r)
                    => (bool c2, float[2] p2, float[2] q2, float[2] r2) {
                    c2 = Identity(c)
                    f = Cast <to = 1> (i)
                    p2 = Add(q, f)
                    q2 = Identity(p)
                    r2 = Identity(r)
                }>
        }""",
        three=i64(3),
    )
    return model, [{"a": rand(rng, 2), "b": rand(rng, 2)}]


@case
def loop_carried_indirectly_live(rng):
    """A carried value with an unused final result feeds another one and must be kept."""
    model = build(
        """g (float[2] x, int64 trips) => (float[2] y) {
            y, unused = Loop(trips, go, x, first) <
                body = b (int64 i, bool c, float[2] sum, float[2] step) => (bool c2, float[2] sum2, float[2] step2) {
                    c2 = Identity(c)  sum2 = Add(sum, step)  step2 = Add(step, step)
                }>
        }""",
        go=np.array(True),
        first=f32([1, 2]),
    )
    return model, [{"x": rand(rng, 2), "trips": i64(n)} for n in (4, 1, 0)]


@case
def loop_early_exit(rng):
    """The Loop must stop when its condition goes false, before the constant trip count."""
    model = build(
        """g (float x) => (float y) {
            y = Loop(six, go, x) <body = b (int64 i, bool c, float v) => (bool c2, float v2) {
                v2 = Add(v, v)
                c2 = Less(v2, limit)
            }>
        }""",
        six=i64(6),
        go=np.array(True),
        limit=f32(10),
    )
    return model, [{"x": f32(x)} for x in (1, 20, 0.01)]


@case
def loop_many_trips(rng):
    """A constant trip count of 1000 must not be unrolled into a far larger file."""
    model = build(
        """g (float[2] x) => (float[2] y) {
            y = Loop(trips, "", x) <body = b (int64 i, bool c, float[2] v) => (bool c2, float[2] v2) {
                c2 = Identity(c)  s = Sin(v)  v2 = Add(s, x)
            }>
        }""",
        trips=i64(1000),
    )
    return model, [{"x": rand(rng, 2)}]


@case
def scan_reversed(rng):
    """Scan must honour its input axis, input direction and output axis."""
    model = build(
        """g (float[2,3] x) => (float[2] total, float[2,3] running) {
            total, running = Scan(start, x) <
                num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1], scan_output_axes = [1],
                body = b (float[2] sum, float[2] item) => (float[2] sum2, float[2] s) {
                    sum2 = Add(sum, item)  s = Identity(sum2)
                }>
        }""",
        start=f32([0, 0]),
    )
    return model, [{"x": rand(rng, 2, 3)}]


# Sequences, functions and other domains


@case
def sequence_built_in_loop(rng):
    """SequenceEmpty has no inputs but cannot be replaced by a tensor initializer."""
    model = build(
        """g (float[2] x, int64 trips) => (float[?] y) {
            empty = SequenceEmpty <dtype = 1> ()
            items = Loop(trips, go, empty) <body = b (int64 i, bool c, seq(float[2]) s) => (bool c2, seq(float[2]) s2) {
                c2 = Identity(c)  s2 = SequenceInsert(s, x)
            }>
            y = ConcatFromSequence <axis = 0> (items)
        }""",
        go=np.array(True),
    )
    return model, [{"x": rand(rng, 2), "trips": i64(n)} for n in (1, 3)]


@case
def function_attribute_reference(rng):
    """Each call must get its own attribute value, or the function's default, through two levels."""
    model = build(
        """g (float[3] x) => (float[3] y1, float[3] y2, float[3] y3) {
            y1 = local.Outer <slope = 0.5> (x)
            y2 = local.Outer <slope = 3.0> (x)
            y3 = local.Inner(x)
        }
        <domain: "local", opset_import: ["" : 17]>
        Inner <leak: float = 0.25> (a) => (b) { b = LeakyRelu <alpha: float = @leak> (a) }
        <domain: "local", opset_import: ["" : 17, "local" : 1]>
        Outer <slope> (a) => (b) {
            k = Constant <value_float: float = @slope> ()
            twice = Add(k, k)
            t = local.Inner <leak: float = @slope> (a)
            b = Mul(t, twice)
        }""",
        ir=9,
        domains=["local"],
    )
    return model, [{"x": f32([-2, -1, 3])}]


@case
def vendor_domain_op(rng):
    """An op unknown to the ONNX schemas must pass through with its opset import."""
    model = build(
        """g (float[3] x) => (float[3] y) {
            a = com.microsoft.Gelu(x)
            b = com.microsoft.Gelu(k)
            y = Add(a, b)
        }""",
        domains=["com.microsoft"],
        k=rand(rng, 3),
    )
    return model, [{"x": rand(rng, 3)}]


# File size and quantisation


@case
def huge_constant_of_shape(rng):
    """A 4 MiB ConstantOfShape result must not be stored in the file."""
    model = build(
        "g (float[1,1024] x) => (float[1,1024] y) { k = ConstantOfShape <value = float[1] {0.5}> (s)  y = MatMul(x, k) }",
        s=i64([1024, 1024]),
    )
    return model, [{"x": np.abs(rand(rng, 1, 1024))}]


@case
def huge_expand_and_tile(rng):
    """1 MiB results of Expand and Tile on small constants must not be stored in the file."""
    model = build(
        """g (float[1,512] x) => (float[1,512] y) {
            e = Expand(one, s)
            t = Tile(patch, repeats)
            h = MatMul(x, e)
            y = MatMul(h, t)
        }""",
        one=f32(0.01),
        s=i64([512, 512]),
        patch=np.abs(rand(rng, 2, 2)),
        repeats=i64([256, 256]),
    )
    return model, [{"x": np.abs(rand(rng, 1, 512))}]


@case
def dequantize_weights(rng):
    """QuantizeLinear and DequantizeLinear on weights and activations must all stay."""
    model = build(
        """g (float[1,16] x) => (float[1,16] y) {
            q = QuantizeLinear(x, step, zero)
            a = DequantizeLinear(q, step, zero)
            w = DequantizeLinear(packed, step, zero)
            y = MatMul(a, w)
        }""",
        packed=rng.integers(-128, 128, (16, 16), np.int8),
        step=f32(0.05),
        zero=np.int8(0),
    )
    return model, [{"x": rand(rng, 1, 16)}]
