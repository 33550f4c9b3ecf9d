"""ONNX's own inference, for the standard operators that need nothing special."""

from __future__ import annotations

from graphopt.analysis.shapes.facts import UNKNOWN, Fact, Site, check, tensor
from graphopt.formats.onnx.protos import pb
from graphopt.formats.onnx.types import decode_type, encode_type
from graphopt.formats.onnx.writer import plain_node
from graphopt.ir.types import TensorType


def ask_onnx(site: Site) -> list[Fact]:
    """Types, ranks and static sizes. This imports `onnx`, so common operators do not come here."""
    facts = {f"in{k}": fact for k, fact in enumerate(site.inputs) if site.has(k)}
    check(all(fact.dtype and fact.shape is not None for fact in facts.values()))
    import onnx

    types = {name: pb.TypeProto() for name in facts}
    for name, fact in facts.items():
        shape = tuple(dim if isinstance(dim, int) else None for dim in fact.shape or ())
        encode_type(TensorType(fact.dtype, shape), types[name])
    data = {n: onnx.numpy_helper.from_array(f.array(), n) for n, f in facts.items() if f.is_static}
    proto = plain_node(site.node)
    proto.input[:] = [f"in{k}" if site.has(k) else "" for k in range(len(site.inputs))]
    proto.output[:] = [f"out{k}" for k in range(len(site.node.outputs))]
    try:
        schema = onnx.defs.get_schema(site.node.op, site.opset)
        found = onnx.shape_inference.infer_node_outputs(schema, proto, types, data)
    except (
        onnx.defs.SchemaError,
        onnx.checker.ValidationError,
        onnx.shape_inference.InferenceError,
    ):
        return []
    results = (decode_type(found[name]) if name in found else None for name in proto.output)
    return [_fact(result) if isinstance(result, TensorType) else UNKNOWN for result in results]


def _fact(type: TensorType) -> Fact:
    sizes = [dim if isinstance(dim, int) and dim >= 0 else None for dim in type.shape or ()]
    return tensor(type.dtype, None if type.shape is None else sizes)
