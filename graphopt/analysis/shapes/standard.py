"""ONNX's own inference, for the standard operators that need nothing special."""

from __future__ import annotations

from graphopt.analysis.shapes.facts import UNKNOWN, Fact, Site, check, tensor
from graphopt.formats.onnx.protos import pb
from graphopt.formats.onnx.types import decode_type, encode_type
from graphopt.formats.onnx.writer import plain_node
from graphopt.ir.graph import Node
from graphopt.ir.types import TensorType, fixed_size


def ask_onnx(site: Site) -> list[Fact]:
    """Types, ranks and static sizes. This imports `onnx`, so common operators do not come here."""
    check(all(f.dtype and f.shape is not None for k, f in enumerate(site.inputs) if site.has(k)))
    return onnx_inference(site.node, site.inputs, site.opset)[0]


def onnx_inference(node: Node, inputs: list[Fact], opset: int) -> tuple[list[Fact], str]:
    """The facts about a node's results, or ONNX's complaint. Each operand needs a known type."""
    import onnx

    facts = {f"in{k}": fact for k, fact in enumerate(inputs) if node.input(k) is not None}
    types = {name: pb.TypeProto() for name in facts}
    for name, fact in facts.items():
        shape = tuple(dim if isinstance(dim, int) else None for dim in fact.shape or ())
        encode_type(TensorType(fact.dtype, None if fact.shape is None else shape), types[name])
    data = {n: onnx.numpy_helper.from_array(f.array(), n) for n, f in facts.items() if f.is_static}
    proto = plain_node(node)
    proto.input[:] = [f"in{k}" if value else "" for k, value in enumerate(node.inputs)]
    proto.output[:] = [f"out{k}" for k in range(len(node.outputs))]
    try:
        schema = onnx.defs.get_schema(node.op, opset)
        found = onnx.shape_inference.infer_node_outputs(schema, proto, types, data)
    except (
        onnx.defs.SchemaError,
        onnx.checker.ValidationError,
        onnx.shape_inference.InferenceError,
    ) as error:
        return [], str(error)
    results = (decode_type(found[name]) if name in found else None for name in proto.output)
    return [_fact(r) if isinstance(r, TensorType) else UNKNOWN for r in results], ""


def _fact(type: TensorType) -> Fact:
    sizes = [fixed_size(dim) for dim in type.shape or ()]
    return tensor(type.dtype, None if type.shape is None else sizes)
